#include "core/checkpoint/main_file.hpp"

#include <array>

#include "core/base/checkpoint_files.hpp"
#include "core/base/fields.hpp"
#include "core/base/value.hpp"

namespace hpsweep {
namespace {

void write_text(ArrayFileWriter& file, const std::string& key, const std::string& text) {
  file.write(key, {DType::uint8, {std::ssize(text)}}, bytes_at(text.data()));
}

// HDF5 looks for a relative name beside the main file, wherever that is by then.
Hdf5Outline::Source source_in_part(const fs::path& checkpoint, const StoredArray& stored,
                                   const ArrayBox& box) {
  return {part_file(checkpoint.filename(), stored.file), stored.name, box.start, box.shape};
}

}  // namespace

void write_label(ArrayFileWriter& main, const CheckpointLabel& label, int ranks) {
  Hdf5Outline& outline = main.outline();
  outline.set_attribute("format_version", checkpoint_format);
  outline.set_attribute("trial", label.trial);
  outline.set_attribute("epoch", label.epoch);
  outline.set_attribute("ranks", ranks);
  outline.set_attribute("params", to_json({label.params}));
  outline.add_scalar("random/seed", DType::int64, &label.seed);
}

void write_contents(ArrayFileWriter& main, const fs::path& checkpoint, const Contents& contents,
                    const std::vector<SentPieces>& sent, const std::function<void()>& on_progress) {
  if (!contents.catalog.parts.empty())
    main.outline().set_attribute("parts", parts_folder(checkpoint).filename().string());
  for (int rank = 0; rank < contents.catalog.ranks; ++rank) {
    for (const auto& [index, bytes] : sent[rank]) {
      const Contents::Entry& entry = contents.sent.at({rank, index});
      main.write(entry.name, entry.type, bytes_at(bytes.data()));
    }
    write_text(main, rank_catalog_key(rank), encode(contents.rank_catalogs[rank]));
  }
  for (const auto& [entry, stored] : contents.in_parts) {
    on_progress();
    const std::array source{source_in_part(checkpoint, stored, ArrayBox::whole(entry.type.shape))};
    main.outline().add_virtual(entry.name, entry.type, source);
  }
  for (const auto& [key, name] : contents.wholes) {
    on_progress();
    const Catalog::Sharded& array = contents.catalog.sharded.at(key);
    std::vector<Hdf5Outline::Source> sources;
    for (const StoredShard& shard : contents.catalog.tilings[array.tiling])
      sources.push_back(source_in_part(checkpoint, shard.of(key), shard.box));
    main.outline().add_virtual(name, array.whole, sources);
  }
  for (const auto& [name, target] : contents.links) main.outline().add_link(name, target);
}

void write_catalog(ArrayFileWriter& main, const Catalog& catalog) {
  write_text(main, catalog_key, encode(catalog));
  if (catalog.parts.empty()) return;
  std::vector<std::int64_t> rows;
  for (const auto& [rank, print] : catalog.parts)
    rows.insert(rows.end(), {rank, static_cast<std::int64_t>(print.bytes), print.crc});
  main.write(parts_key, {DType::int64, {std::ssize(catalog.parts), 3}}, bytes_at(rows.data()));
}

}  // namespace hpsweep

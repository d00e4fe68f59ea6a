#include "core/checkpoint/reader.hpp"

#include <algorithm>
#include <utility>

#include "core/base/checkpoint_files.hpp"
#include "core/base/fields.hpp"
#include "core/base/shape.hpp"
#include "core/base/text.hpp"
#include "core/hdf5/shapes.hpp"

namespace hpsweep {

CheckpointReader::CheckpointReader(fs::path path, const Fingerprint& expected, Reading reading)
    : path_(std::move(path)),
      rank_(reading.rank),
      ranks_(reading.ranks),
      tools_{std::move(reading.on_progress)} {
  auto opened = ArrayFileReader::open(path_, expected, tools_);
  if (!opened) {
    open_format_1(expected);
    return;
  }
  const ArrayFileReader& main = files_.emplace(main_file, std::move(*opened)).first->second;
  // The virtual data sets grow with the number of ranks, and one rank is enough to verify them.
  if (rank_ == 0) main.verify_outline();
  catalog_ = decode<Catalog>(main.read_text(catalog_key));
  if (!catalog_.binding_key.empty() && catalog_.ranks != ranks_) {
    fail(
        "the checkpoint {} cannot be loaded by {}, since {} differs between its {}; set "
        "trial.ranks = {}",
        path_.string(), count_of(ranks_, "rank"), catalog_.binding_key,
        count_of(catalog_.ranks, "rank"), catalog_.ranks);
  }
  own_ = decode<RankCatalog>(main.read_text(rank_catalog_key(rank_ < catalog_.ranks ? rank_ : 0)));
}

void CheckpointReader::open_format_1(const Fingerprint& expected) {
  ArrayFileReader::verify_whole(path_, expected, tools_);
  format_1_.emplace(path_, Hdf5File::Mode::read,
                    Hdf5File::Options{.on_progress = tools_.on_progress});
  if (const auto version = format_1_->integer_attribute("format_version"); version != 1) {
    fail(
        "{} has format {}, from a later release, and this one reads format {}; use a newer hpsweep",
        path_.string(), version, checkpoint_format);
  }
}

// That format has a group of all ranks' generators.
std::string CheckpointReader::format_1_key(const std::string& key) {
  if (key != generators_key) return key;
  const std::string own = fmt::format("{}/{}", key, rank_);
  return format_1_->find(own) ? own : key + "/0";
}

ArrayFileReader& CheckpointReader::file(int number) {
  if (const auto known = files_.find(number); known != files_.end()) return known->second;
  const fs::path path = part_file(path_, number);
  auto part = ArrayFileReader::open(path, catalog_.parts.at(number), tools_);
  if (!part) throw_damaged(path);
  part->verify_outline();
  return files_.emplace(number, std::move(*part)).first->second;
}

std::optional<StoredArray> CheckpointReader::find_unsharded(const std::string& key) const {
  if (const auto own = own_.arrays.find(key); own != own_.arrays.end()) return own->second;
  if (std::ranges::binary_search(catalog_.common, key)) return StoredArray{main_file, key};
  return std::nullopt;
}

std::optional<ArrayType> CheckpointReader::find(const std::string& key) {
  if (format_1_) return format_1_->find(format_1_key(key));
  if (const auto stored = find_unsharded(key)) return file(stored->file).type_of(stored->name);
  if (const auto own = own_.shards.find(key); own != own_.shards.end()) return own->second[0].whole;
  const auto sharded = catalog_.sharded.find(key);
  return sharded == catalog_.sharded.end() ? std::nullopt : std::optional(sharded->second.whole);
}

std::vector<CheckpointReader::Stored> CheckpointReader::sources_of(const std::string& key,
                                                                   const ArrayBox& box) {
  if (const auto stored = find_unsharded(key))
    return {{ArrayBox::whole(find(key)->shape), *stored}};
  const Catalog::Sharded& array = catalog_.sharded.at(key);
  if (const auto own = own_.shards.find(key); own != own_.shards.end()) {
    const auto same = std::ranges::find(own->second, box, &RankCatalog::OwnShard::box);
    if (same != own->second.end()) return {{box, same->stored}};
    const auto overlaps = [&](const auto& shard) { return !!shard.box.overlap_with(box); };
    if (own->second[0].whole != array.whole || std::ranges::any_of(own->second, overlaps)) {
      fail("{} in {} differs between the ranks, so it cannot be cut anew; shard it as it was saved",
           key, path_.string());
    }
  }
  std::vector<Stored> sources;
  for (const StoredShard& shard : catalog_.tilings[array.tiling]) {
    if (shard.box.overlap_with(box)) sources.push_back({shard.box, shard.of(key)});
  }
  return sources;
}

void CheckpointReader::read_box(const std::string& key, const ArrayBox& box,
                                const ArraySink& sink) {
  const ArrayType whole = find(key).value();
  if (element_count(box.shape) == 0) return;
  if (!box.lies_in(whole.shape)) {
    fail(
        "{} has {} for {}, where the trial needs {} from {}; undo the change to its code, or use "
        "--fresh",
        path_.string(), shape_text(whole.shape), key, shape_text(box.shape), shape_text(box.start));
  }
  const std::size_t element_bytes = size_of(whole.dtype);
  // The sink may make a system call for each run, so many runs are put together here first.
  std::string assembled;
  const auto assembling = [&] {
    assembled.resize(element_count(box.shape) * element_bytes);
    return sink_at(assembled.data());
  };
  if (format_1_) {
    std::string bytes(byte_count(whole), '\0');
    format_1_->read(format_1_key(key), whole, bytes.data());
    const BoxCopy copy(ArrayBox::whole(whole.shape), box, element_bytes);
    copy.move(0, bytes, copy.runs() == 1 ? sink : assembling());
  } else {
    const std::vector<Stored> sources = sources_of(key, box);
    const auto has_runs = [&](const Stored& it) {
      return BoxCopy(it.box, box, element_bytes).runs() > 1;
    };
    const ArraySink put = std::ranges::any_of(sources, has_runs) ? assembling() : sink;
    const bool all_read_it = ranks_ > 1 && std::ranges::binary_search(catalog_.common, key);
    for (const Stored& source : sources) {
      const BoxCopy copy(source.box, box, element_bytes);
      file(source.array.file)
          .read(source.array.name, copy.begin(), copy.end(),
                all_read_it ? ArrayFileReader::Cache::use : ArrayFileReader::Cache::bypass,
                [&](std::size_t offset, std::string_view bytes) { copy.move(offset, bytes, put); });
    }
  }
  if (!assembled.empty()) sink(0, assembled);
}

void CheckpointReader::read(const std::string& key, const ArrayType& type, void* data) {
  read_shard(key, {type, StatePiece::Kind::shard, type.shape, ArrayBox::whole(type.shape).start},
             data);
}

void CheckpointReader::read_shard(const std::string& key, const StatePiece& shard, void* data) {
  const auto stored = find(key);
  expect_shape(path_, key, stored, shard.whole);
  const ArrayBox box{shard.start, shard.type.shape};
  if (stored->dtype == shard.type.dtype) return read_box(key, box, sink_at(data));
  const std::size_t count = element_count(box.shape);
  std::string numbers(count * std::max(size_of(stored->dtype), size_of(shard.type.dtype)), '\0');
  read_box(key, box, sink_at(numbers.data()));
  convert_numbers(stored->dtype, shard.type.dtype, count, numbers.data());
  numbers.copy(static_cast<char*>(data), byte_count(shard.type));
}

}  // namespace hpsweep

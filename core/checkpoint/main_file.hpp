#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "core/checkpoint/array_file_writer.hpp"
#include "core/checkpoint/contents.hpp"
#include "hpsweep/value.hpp"

// What rank 0 writes to the main file of a checkpoint, beside its own arrays.
namespace hpsweep {

struct CheckpointLabel {
  std::int64_t trial = 0, epoch = 0, seed = 0;
  Params params;
};

// The index and the bytes of each piece that one rank has sent to rank 0.
using SentPieces = std::vector<std::pair<int, std::string>>;

void write_label(ArrayFileWriter& main, const CheckpointLabel& label, int ranks);

// The other ranks' arrays, or the virtual data sets that show them. `sent` is by rank.
void write_contents(ArrayFileWriter& main, const fs::path& checkpoint, const Contents& contents,
                    const std::vector<SentPieces>& sent, const std::function<void()>& on_progress);

// Once it has the parts' fingerprints.
void write_catalog(ArrayFileWriter& main, const Catalog& catalog);

}  // namespace hpsweep

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/checkpoint/box.hpp"

namespace hpsweep {

struct RankBox {
  ArrayBox box;
  int rank = 0;
};

// "rank 1's shard of [2, 4] from [2, 0]"
std::string shard_text(const RankBox& shard);

// The shards lie in one array, are sorted by their boxes, and are distinct and not empty.
std::optional<std::pair<RankBox, RankBox>> find_overlap(std::span<const RankBox> shards);

// Throws unless such shards hold each element of the whole array once.
void check_tiling(const std::string& key, const std::vector<std::int64_t>& whole,
                  std::span<const RankBox> shards);

}  // namespace hpsweep

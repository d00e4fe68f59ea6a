#include "core/checkpoint/tiling.hpp"

#include "core/base/error.hpp"
#include "core/base/shape.hpp"
#include "core/hdf5/shapes.hpp"

namespace hpsweep {

std::string shard_text(const RankBox& shard) {
  return fmt::format("rank {}'s shard of {} from {}", shard.rank, shape_text(shard.box.shape),
                     shape_text(shard.box.start));
}

std::optional<std::pair<RankBox, RankBox>> find_overlap(std::span<const RankBox> shards) {
  if (shards.size() < 2) return std::nullopt;
  // The shards are sorted along the first axis in which their starts differ, so a shard has to be
  // compared only with those that begin within its extent there.
  const std::vector<std::int64_t>&first = shards.front().box.start, &last = shards.back().box.start;
  std::size_t axis = 0;
  while (axis + 1 < first.size() && first[axis] == last[axis]) ++axis;
  for (auto shard = shards.begin(); shard != shards.end(); ++shard) {
    const std::int64_t end = shard->box.start[axis] + shard->box.shape[axis];
    for (auto later = shard + 1; later != shards.end() && later->box.start[axis] < end; ++later) {
      if (shard->box.overlap_with(later->box)) return std::pair(*shard, *later);
    }
  }
  return std::nullopt;
}

void check_tiling(const std::string& key, const std::vector<std::int64_t>& whole,
                  std::span<const RankBox> shards) {
  constexpr const char* remedy =
      "have every rank save it, and cut it so that each element is in one shard";
  if (const auto pair = find_overlap(shards)) {
    fail("cannot checkpoint {}: {} overlaps {}; {}", key, shard_text(pair->first),
         shard_text(pair->second), remedy);
  }
  std::size_t covered = 0;
  for (const RankBox& shard : shards) covered += element_count(shard.box.shape);
  if (covered == element_count(whole)) return;
  fail("cannot checkpoint {}: its shards hold {} of the {} elements of {}; {}", key, covered,
       element_count(whole), shape_text(whole), remedy);
}

}  // namespace hpsweep

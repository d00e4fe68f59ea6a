#pragma once

#include <string>
#include <vector>

namespace hpsweep {

struct RankLocation {
  int rank = 0;
  std::string node;

  void fields(auto& visit) { visit(rank, node); }
};

// "rank 3 on n2", or "ranks 0-7 on n1, n2".
std::string ranks_and_nodes(const std::vector<RankLocation>& ranks);

// The same for some of `all`, which is indexed by rank and has each one's `node`.
template <class Ranks>
std::string ranks_and_nodes(const Ranks& all, const std::vector<int>& some) {
  std::vector<RankLocation> locations;
  locations.reserve(some.size());
  for (const int rank : some) locations.push_back({rank, all[rank].node});
  return ranks_and_nodes(locations);
}

}  // namespace hpsweep

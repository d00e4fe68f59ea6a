#include "sweep/protocol/ranks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/base/text.hpp"

namespace hpsweep {

std::string ranks_and_nodes(const std::vector<RankLocation>& ranks) {
  std::vector<int> numbers;
  std::set<std::string_view> nodes;
  for (const auto& [rank, node] : ranks) {
    numbers.push_back(rank);
    nodes.insert(node);
  }
  constexpr std::size_t most_named = 4;
  std::vector<std::string> names(nodes.begin(), nodes.end());
  names.resize(std::min(nodes.size(), most_named));
  return fmt::format(
      "{} on {}{}", ranks_text(numbers), join(names),
      nodes.size() > most_named ? fmt::format(" and {} more", nodes.size() - most_named) : "");
}

}  // namespace hpsweep

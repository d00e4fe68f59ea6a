#include "sweep/policy/search/challenger.hpp"

#include <cmath>
#include <map>

namespace hpsweep {

std::optional<std::size_t> draw_challenger_axis(const Cube& cube, std::size_t metrics,
                                                Random& random) {
  if (random.below(4) > 0) return std::nullopt;
  std::vector<std::size_t> lots;
  for (std::size_t index = 0; index < cube.axes().size(); ++index) {
    const Axis& axis = cube.axes()[index];
    if (axis.ordered || axis.cells < 2) continue;
    // An option with parameters of its own needs tuning most. The search for a whole front spreads
    // over the plain options by itself.
    lots.insert(lots.end(), axis.has_children ? 3 : metrics == 1 ? 1 : 0, index);
  }
  return lots.empty() ? std::nullopt : std::optional(lots[random.below(lots.size())]);
}

std::vector<std::size_t> draw_challenger(const std::vector<double>& options, Random& random) {
  std::vector<double> order;
  std::map<double, std::vector<std::size_t>> ranks;
  for (std::size_t rank = 0; rank < options.size(); ++rank) {
    if (std::isnan(options[rank])) continue;
    if (ranks[options[rank]].empty()) order.push_back(options[rank]);
    ranks[options[rank]].push_back(rank);
  }
  if (order.size() < 2) return {};
  std::size_t place = 1;
  while (place + 1 < order.size() && random.below(2) == 0) ++place;
  return ranks[order[place]];
}

}  // namespace hpsweep

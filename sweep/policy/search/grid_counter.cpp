#include "sweep/policy/search/grid_counter.hpp"

#include <algorithm>
#include <numeric>
#include <span>

namespace hpsweep {

GridCounter::GridCounter(const Space& space, std::int64_t limit)
    : space_(space), limit_(static_cast<double>(limit)), named_(space.size()) {
  std::map<std::string_view, int> indices;
  for (int index = 0; const Parameter& parameter : space) {
    indices[parameter.name] = index++;
    std::vector<int>& parents = parents_.emplace_back();
    for (const Condition& condition : parameter.when) {
      const int parent = parents.emplace_back(indices.at(condition.parent));
      for (const Value& value : condition.values) {
        if (space[parent].can_take(value) && std::ranges::count(named_[parent], value) == 0)
          named_[parent].push_back(value);
      }
    }
  }
}

std::int64_t GridCounter::count() {
  Open all(space_.size());
  std::iota(all.begin(), all.end(), 0);
  return static_cast<std::int64_t>(count_all(all));
}

double GridCounter::count_all(const Open& open) {
  std::vector<int> links(space_.size());  // A union-find forest.
  std::iota(links.begin(), links.end(), 0);
  const auto root = [&](int index) {
    while (links[index] != index) index = links[index] = links[links[index]];
    return index;
  };
  for (const int index : open) {
    for (const int parent : parents_[index]) {
      if (std::ranges::binary_search(open, parent)) links[root(index)] = root(parent);
    }
  }
  std::map<int, Open> groups;
  for (const int index : open) groups[root(index)].push_back(index);
  double points = 1;
  for (const auto& [index, group] : groups) {
    if (points < limit_) points *= count_connected(group);
  }
  return std::min(points, limit_);
}

double GridCounter::count_connected(const Open& open) {
  if (const auto known = counted_.find(open); known != counted_.end()) return known->second;
  const Parameter& first = space_[open.front()];
  const auto* choice = std::get_if<Choice>(&first.domain);
  auto unnamed = static_cast<double>(first.size().value());
  double points = 0;
  for (const Value& value : named_[open.front()]) {
    const auto times = static_cast<double>(choice ? std::ranges::count(choice->options, value) : 1);
    unnamed -= times;
    if (points < limit_) points += times * count_all(after_choosing(open, &value));
  }
  if (unnamed > 0 && points < limit_) points += unnamed * count_all(after_choosing(open, nullptr));
  return counted_[open] = std::min(points, limit_);
}

GridCounter::Open GridCounter::after_choosing(const Open& open, const Value* value) const {
  Open rest;
  std::vector<bool> inactive(space_.size());
  for (const int index : std::span(open).subspan(1)) {
    for (std::size_t i = 0; i < parents_[index].size(); ++i) {
      const int parent = parents_[index][i];
      const auto& wanted = space_[index].when[i].values;
      if (parent == open.front() ? !value || std::ranges::count(wanted, *value) == 0
                                 : inactive[parent]) {
        inactive[index] = true;
      }
    }
    if (!inactive[index]) rest.push_back(index);
  }
  return rest;
}

}  // namespace hpsweep

#include "sweep/policy/search/earlier.hpp"

#include <algorithm>

namespace hpsweep {
namespace {

std::optional<std::string> values_text(const Params& params,
                                       const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) {
    const Value* value = find_named(params, name);
    if (!value) return std::nullopt;
    text += to_toml(*value) + '\n';
  }
  return text;
}

}  // namespace

std::optional<Params> as_point_of(const Space& space, const Params& params) {
  Params point;
  for (const Parameter& parameter : space) {
    const Value* value = find_named(params, parameter.name);
    if (!parameter.active(point) || (!value && parameter.searched())) continue;
    std::optional<Value> own = value ? parameter.own_form(*value) : parameter.at(0);
    // A value between two steps still tells of its neighbourhood.
    const auto* range = std::get_if<Range>(&parameter.domain);
    if (!own && range && as_number(*value) >= range->low && as_number(*value) <= range->high)
      own = *value;
    if (!own) return std::nullopt;
    point.push_back({parameter.name, std::move(*own)});
  }
  point = space.with_derived(std::move(point));
  for (const Parameter& parameter : space.derived) {
    const Value *then = find_named(params, parameter.name),
                *now = find_named(point, parameter.name);
    if (then && now && *then != *now) return std::nullopt;
  }
  return point;
}

void EarlierPoints::add(const Params& params) {
  if (auto point = as_point_of(space_, params)) points_.push_back(std::move(*point));
}

bool EarlierPoints::take(const Params& point) {
  if (points_.empty()) return false;
  std::vector<std::string> names = searched_names(space_);
  std::erase_if(names, [&](const std::string& name) { return !find_named(point, name); });
  const auto [entry, is_new] = counts_.try_emplace(names);
  auto& counts = entry->second;
  for (std::size_t i = 0; is_new && i < points_.size(); ++i) {
    if (const auto text = values_text(points_[i], names)) ++counts[*text];
  }
  const auto found = counts.find(*values_text(point, names));
  if (found == counts.end() || found->second == 0) return false;
  --found->second;
  return true;
}

}  // namespace hpsweep

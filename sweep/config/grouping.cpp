#include "sweep/config/grouping.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/random.hpp"
#include "core/base/text.hpp"
#include "core/base/value.hpp"

namespace hpsweep {
namespace {

constexpr std::uint64_t most_groups = 256;

void check_grouping(const Section& sweep, const Space& space, const std::string& name) {
  const auto refuse = [&](std::string_view why) {
    sweep.reject("group_by", fmt::format("names {}, which {}", first_line(name, 60), why));
  };
  if (std::ranges::count(space.derived, name, &Parameter::name) > 0)
    refuse("is derived; name the parameters that it is derived from");
  const auto parameter = std::ranges::find(space, name, &Parameter::name);
  if (parameter == space.end()) {
    refuse(space.size() == 0
               ? "is not a parameter; declare it under [params]"
               : "is not a parameter; " + suggestion(name, parameter_names(space.parameters)));
  }
  if (!parameter->size()) refuse("is continuous; give it a count, a step or a choice");
  if (!parameter->when.empty()) refuse("some trials lack; remove its `when`");
}

// Where no formula tells the groups' costs apart, a greater number most likely costs more.
std::vector<double> cost_of(const Params& group, const Config& config) {
  const Space space = pinned(config.space, group);
  const Params trial = space.with_derived(sample(space, Random(0)));
  const Demand demand = config.trial.sizing.demand(trial);
  std::vector<double> cost{std::max(demand.ranks, 1) *
                           (demand.gpu_share > 0 ? demand.gpu_share : 1) *
                           config.objective.progress.limit(trial).value_or(1)};
  for (const auto& [name, value] : group) cost.push_back(as_number(value).value_or(0));
  return cost;
}

}  // namespace

Params group_values(const std::vector<std::string>& group_by, const Params& params) {
  Params values;
  for (const std::string& name : group_by) {
    if (const Value* value = find_named(params, name)) values.push_back({name, *value});
  }
  return values;
}

void read_grouping(Section& sweep, Config& config) {
  std::vector<std::string>& names = config.objective.group_by;
  double count = 1;
  for (const std::string& written : sweep.texts("group_by")) {
    const std::string name(trim(written));
    if (std::ranges::count(names, name) > 0) continue;
    check_grouping(sweep, config.space, name);
    names.push_back(name);
    count *= static_cast<double>(*std::ranges::find(config.space, name, &Parameter::name)->size());
  }
  if (names.empty()) return;
  if (count > most_groups) {
    sweep.reject("group_by", fmt::format("makes {:.0f} groups, past the limit of {}; give its "
                                         "parameters fewer values",
                                         count, most_groups));
  }
  std::vector<std::string> sorted = names;
  std::ranges::sort(sorted);
  config.fixed.push_back({"sweep.group_by", {join(sorted)}});

  std::vector<std::pair<std::vector<double>, Params>> groups;
  for (const Params& combination : combinations_of(config.space, names)) {
    Params group = group_values(names, combination);
    if (std::ranges::count(groups, group,
                           [](const auto& it) -> const Params& { return it.second; }) == 0)
      groups.emplace_back(cost_of(group, config), std::move(group));
  }
  std::ranges::stable_sort(groups, {}, [](const auto& it) -> const auto& { return it.first; });
  for (auto& [cost, group] : groups) config.groups.push_back(std::move(group));
  if (config.trials_asked && *config.trials_asked < std::ssize(config.groups)) {
    sweep.reject("trials", fmt::format("is {}, but sweep.group_by makes {} groups; it counts the "
                                       "trials of all groups, so raise it",
                                       *config.trials_asked, config.groups.size()));
  }
}

}  // namespace hpsweep

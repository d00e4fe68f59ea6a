#include "sweep/study/combine_rule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace hpsweep {
namespace {

Combine rule_in_force(const Config& config) { return config.trial.combine.value_or(Combine::mean); }

bool any_trial(const History& history, const auto& predicate) {
  return std::ranges::any_of(std::views::iota(TrialId{0}, history.size()),
                             [&](TrialId id) { return predicate(history[id]); });
}

}  // namespace

const char* combine_rule(const Config& config) {
  return rule_in_force(config) == Combine::mean ? "mean" : "first";
}

std::optional<SettingChange> combine_difference(const Config& before, const Config& now) {
  if (rule_in_force(before) == rule_in_force(now)) return std::nullopt;
  return SettingChange{"trial", "combine",
                       fmt::format(R"(trial.combine (was "{}", now "{}"))", combine_rule(before),
                                   combine_rule(now))};
}

std::optional<SettingChange> combine_change(const Config& before, const Config& now,
                                            const History& history) {
  const auto was_combined = [](const TrialRecord& trial) { return trial.combined_ranks; };
  auto difference = combine_difference(before, now);
  return difference && any_trial(history, was_combined) ? difference : std::nullopt;
}

bool settles_combine(const Config& before, const Config& now, const History& history) {
  return !before.trial.combine && now.retries_failed &&
         any_trial(history, [](const TrialRecord& trial) {
           return trial.state == TrialState::failed && trial.ranks > 1 && !trial.combined_ranks;
         });
}

}  // namespace hpsweep

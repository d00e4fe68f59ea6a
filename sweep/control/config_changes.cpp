#include "sweep/control/config_changes.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/study/changes.hpp"
#include "sweep/study/combine_rule.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

bool is_of_objective(const SettingChange& change) {
  return change.table == "sweep" &&
         (change.key == "metric" || change.key == "mode" || change.key == "constraints");
}

bool is_of_measuring(const SettingChange& change) {
  constexpr std::array keys{"epochs", "progress", "max_progress", "window"};
  const bool is_in_its_unit = change.key == "grace" || change.key == "interval";
  return change.table == "sweep" ? std::ranges::count(keys, change.key) > 0
                                 : change.table == "scheduler" && is_in_its_unit;
}

bool may_be_misspelt(const Objective& before, const Objective& now, const History& history) {
  std::vector<std::string> metrics = before.other_metrics();
  // Once the first metric has been reported, schedulers have gone by it and by its mode.
  if (before.metric != now.metric || before.maximize != now.maximize) metrics.clear();
  metrics.push_back(before.metric);
  return std::ranges::any_of(metrics, [&](const std::string& metric) {
    return std::ranges::count(history.scores().metric_names(), metric) == 0;
  });
}

}  // namespace

std::vector<std::string> check_config_changes(const Config& config, const History& history) {
  if (!history.jobs().last_launch()) return {};
  const Config before = read_stored_config(history.jobs().last_launch()->config);
  std::vector<SettingChange> changes = setting_changes(before, config);
  if (may_be_misspelt(before.objective, config.objective, history))
    std::erase_if(changes, is_of_objective);
  // No result depends on these yet, as when the sweep was refused for the lack of a length.
  if (history.trials().epochs_done() == 0) std::erase_if(changes, is_of_measuring);
  // As for an edited file, to retry failures is to ask for the fix.
  if (history.trials().epochs_done() == 0 ||
      (config.retries_failed && history.trials().count(TrialState::failed) > 0))
    std::erase_if(changes, [](const SettingChange& it) { return it.key == "function"; });
  if (const auto change = combine_change(before, config, history)) {
    if (changes.empty() && settles_combine(before, config, history)) return {change->text};
    changes.push_back(*change);
  }
  if (changes.empty()) return {};

  if (before.original_trials != config.original_trials && !before.original_trials.empty()) {
    reject("{} holds a replay of other trials; pass --fresh to move it aside",
           config.directory.string());
  }
  const std::string refusal = fmt::format("the sweep in {} cannot resume with a change of {}",
                                          config.directory.string(), join(texts_of(changes)));
  if (before.scheduler.replays)
    reject("{}; undo that, or pass --fresh to move the earlier replay aside", refusal);
  constexpr const char* other_remedies =
      "undo that, pass --fresh to start again, or set another sweep.directory, with "
      "search.warm_start to learn from this one";
  for (const SettingChange& change : changes) {
    const std::string why = why_not_acceptable(change, before, config, history);
    if (why.empty()) continue;
    reject("{}. Even --accept-changes cannot allow {}, because {}; {}", refusal,
           changes.size() == 1 ? "that" : "the change of " + change.key, why, other_remedies);
  }
  if (config.accepts_changes) return texts_of(changes);
  reject("{}; pass --accept-changes to continue and keep all its trials, {}", refusal,
         other_remedies);
}

}  // namespace hpsweep

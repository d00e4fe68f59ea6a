#include "launcher/views/groups.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/views/summary.hpp"
#include "launcher/views/trial_paths.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_groups_shown = 40, most_group_params = 8;

std::vector<std::string> row_of(const GroupResult& group, const Config& config,
                                const History& history, const std::vector<std::string>& metrics,
                                const std::vector<std::string>& names) {
  std::vector<std::string> row;
  for (const auto& [name, value] : group.values) row.push_back(short_value(value));
  row.resize(config.objective.group_by.size(), "-");
  row.push_back(std::to_string(group.trials.size()));
  if (!group.winner) return row;
  const Winner& won = *group.winner;
  const TrialRecord& trial = history[won.trial];
  row.insert(row.end(), {std::to_string(trial.id), std::string(state_name(trial.state)),
                         progress_number(trial.progress()), short_number(won.score.value_or(NAN))});
  if (config.repeats > 1)
    row.push_back(won.repeats ? short_number(won.repeats->score.deviation) : "-");
  for (const std::string& metric : metrics) {
    const double* score =
        find_named(won.repeats ? won.repeats->other_scores : trial.other_scores, metric);
    row.push_back(score ? short_number(*score) : "-");
  }
  for (const std::string& name : names) {
    const Value* value = find_named(won.params, name);
    row.push_back(value ? short_value(*value) : "-");
  }
  return row;
}

}  // namespace

std::string group_label(const Params& values) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : values)
    parts.push_back(first_line(name, 40) + "=" + short_value(value));
  return join(parts, " ");
}

std::string groups_text(const Config& config, const History& history) {
  if (history.size() == 0) return "";
  const Objective& objective = config.objective;
  std::vector<std::string> metrics = objective.other_metrics(),
                           names = searched_names(config.space);
  std::erase(metrics, objective.metric);
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(objective.group_by, name) > 0;
  });
  names.resize(std::min(names.size(), most_group_params));

  std::vector<std::string> head = objective.group_by;
  head.insert(head.end(), {"trials", "best", "state", objective.progress.name,
                           (config.repeats > 1 ? "mean " : "") + objective.metric});
  if (config.repeats > 1) head.emplace_back("std");
  head.insert(head.end(), metrics.begin(), metrics.end());
  head.insert(head.end(), names.begin(), names.end());
  for (std::string& name : head) name = first_line(name, 40);
  std::vector<std::vector<std::string>> rows{head};
  const std::vector<GroupResult> groups = group_results(config, history);
  for (const GroupResult& group :
       std::span(groups).first(std::min(groups.size(), most_groups_shown)))
    rows.emplace_back(row_of(group, config, history, metrics, names)).resize(head.size(), "-");
  return fmt::format("Best trial of each group ({}in {}):\n{}",
                     groups.size() > most_groups_shown
                         ? fmt::format("{} of {}; all are ", most_groups_shown, groups.size())
                         : "",
                     layout::groups_csv, aligned(rows));
}

std::string group_files_text(const Config& config, const History& history) {
  std::string checkpoints, folders;
  const std::vector<GroupResult> groups = group_results(config, history);
  for (const GroupResult& group :
       std::span(groups).first(std::min(groups.size(), most_groups_shown))) {
    if (!group.winner) continue;
    const TrialRecord& trial = history[group.winner->trial];
    const auto line = [&](const std::string& path) {
      return path.empty() ? "" : fmt::format("  {}: {}\n", group_label(group.values), path);
    };
    checkpoints += line(weights_text(config, trial));
    folders += line(own_files_text(config, trial));
  }
  return (checkpoints.empty() ? "" : "Checkpoints:\n" + checkpoints) +
         (folders.empty() ? "" : "Files:\n" + folders);
}

}  // namespace hpsweep

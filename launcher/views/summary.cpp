#include "launcher/views/summary.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/views/groups.hpp"
#include "launcher/views/trial_paths.hpp"
#include "sweep/analysis/next_steps.hpp"
#include "sweep/analysis/progress.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/history/sizes.hpp"
#include "sweep/study/significance.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_shown = 5, most_of_front = 10, most_params = 8, widest_value = 40;

std::string kind_of_failure(std::string_view error) {
  if (error.starts_with("rank ") && error.find(": ") != error.npos)
    error.remove_prefix(error.find(": "));
  std::string kind(error);
  std::erase_if(kind, [](char c) { return c >= '0' && c <= '9'; });
  return kind;
}

std::string constraints_text(const Objective& objective) {
  std::vector<std::string> rules;
  rules.reserve(objective.constraints.size());
  for (const Threshold& constraint : objective.constraints) rules.push_back(constraint.text());
  return join(rules, " and ");
}

// A front that is too long to show is thinned evenly, and keeps both its ends.
std::vector<TrialId> thinned(const std::vector<TrialId>& front) {
  if (front.size() <= most_of_front) return front;
  std::vector<TrialId> shown(most_of_front);
  for (std::size_t i = 0; i < shown.size(); ++i)
    shown[i] = front[i * (front.size() - 1) / (shown.size() - 1)];
  return shown;
}

// For a sweep with no winner.
std::string infeasible_text(const Config& config, const History& history) {
  std::optional<std::pair<Losses, TrialId>> closest;
  for (TrialId id = 0; id < history.size() && !config.objective.constraints.empty(); ++id) {
    std::pair entry(history.ranking().losses(history[id]), id);
    if (history[id].state == TrialState::failed || !std::isfinite(entry.first.first)) continue;
    if (!closest || entry < *closest) closest = std::move(entry);
  }
  if (!closest) return "";
  return fmt::format("No {} meets {}, so none is best. Trial {} comes closest: {}\n",
                     config.repeats > 1 ? "configuration's mean" : "trial",
                     constraints_text(config.objective), closest->second,
                     scores_text(history, history[closest->second]));
}

// In a replay of the best configurations, the number of the trial that this one repeats.
std::string original_of(const Config& config, TrialId configuration) {
  return configuration < std::ssize(config.original_trials)
             ? std::to_string(config.original_trials[configuration])
             : "-";
}

std::string lead_text(const Config& config, const std::vector<RepeatSummary>& ranked) {
  const auto is_whole = [](const RepeatSummary& it) { return it.complete && it.cut_off == 0; };
  if (ranked.size() < 2 || !std::ranges::all_of(ranked, is_whole)) return "";
  if (std::ranges::any_of(ranked, [](const RepeatSummary& it) { return it.scored.size() < 2; }))
    return "The noise is unknown, as it takes two repeats with a score for each configuration.\n";
  std::vector<std::string> challengers;
  for (std::size_t i = 1; i < ranked.size(); ++i) {
    if (std::abs(ranked[i].score.mean - ranked[0].score.mean) <= noise_margin(ranked[0], ranked[i]))
      challengers.push_back(std::to_string(ranked[i].configuration));
  }
  const std::string lead = fmt::format(
      "It leads configuration {} by {} in {}, and chance explains up to {} (Welch's t-test, 95%).",
      ranked[1].configuration, short_number(std::abs(ranked[1].score.mean - ranked[0].score.mean)),
      config.objective.metric, short_number(noise_margin(ranked[0], ranked[1])));
  if (challengers.empty()) {
    return fmt::format("Configuration {} is ahead by more than the noise.\n{}\n",
                       ranked[0].configuration, lead);
  }
  return fmt::format(
      "Configuration {} is within the noise of configuration{} {}; more repeats may tell them "
      "apart.\n{}\n",
      ranked[0].configuration, challengers.size() == 1 ? "" : "s",
      first_line(join(challengers), 200), lead);
}

std::string lost_repeats_text(const Config& config, const History& history) {
  std::vector<std::string> parts;
  std::size_t count = 0;
  for (TrialId id = 0; id < history.trials().configurations(); ++id) {
    const RepeatSummary sum = summarize_repeats(history, id, config.repeats);
    if (sum.lost > 0 && !sum.scored.empty() && ++count <= most_shown)
      parts.push_back(fmt::format("{} of {} in configuration {}", sum.lost, sum.trials.size(), id));
  }
  if (count > most_shown) parts.emplace_back("and more in summary.csv");
  return parts.empty() ? ""
                       : fmt::format(
                             "Repeats without a score: {}.\nA configuration ranks behind "
                             "those that have lost fewer.\n",
                             join(parts));
}

// For a list in which a trial stands below one with a worse score.
std::string order_text(const History& history, const std::vector<TrialId>& best) {
  const auto loss = [&](TrialId id) { return history.objective().loss(*history[id].score); };
  const auto first = std::ranges::is_sorted_until(best, {}, loss);
  if (first == best.end()) return "";
  return fmt::format("Trial {} ranks lower than its score, {}.\n", *first,
                     history.ranking().lacks_folds(history[*first])
                         ? "since it has not completed"
                         : "since others were ahead of it at " +
                               history.objective().progress.text(history[*first].progress()));
}

}  // namespace

std::string aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
    text += '\n';
  }
  return text;
}

std::string short_number(double number) {
  return std::isnan(number) ? "nan" : fmt::format("{:.5g}", number);
}

std::string short_value(const Value& value) {
  const auto* real = as<double>(value);
  return real ? short_number(*real) : first_line(to_plain_text(value), widest_value);
}

std::string progress_number(double amount) {
  const auto whole = as_integer({amount});
  return whole ? std::to_string(*whole) : short_number(amount);
}

std::string goal_text(const Objective& objective) {
  std::vector<std::string> goals;
  for (const Goal& goal : objective.goals()) {
    goals.push_back(fmt::format("the {} {}{}", goal.maximize ? "highest" : "lowest",
                                objective.mean ? "mean " : "", goal.metric));
  }
  return join(goals, " and ") +
         (objective.window > 1
              ? fmt::format(", as the mean of the last {} reports", objective.window)
              : "") +
         (objective.constraints.empty() ? "" : ", with " + constraints_text(objective));
}

std::string scores_text(const History& history, const TrialRecord& trial) {
  if (!trial.score) return "";
  const std::string& first = history.objective().metric;
  std::string text = fmt::format("{} {}", first, short_number(*trial.score));
  for (const auto& [name, score] : trial.other_scores) {
    if (name != first) text += fmt::format(", {} {}", name, short_number(score));
  }
  return text;
}

std::string score_origin(const Objective& objective, const TrialRecord& trial) {
  if (!trial.result.empty()) return objective.returned ? "" : "what the trial gave as its result";
  if (objective.window == 1 || !trial.score) return "";
  const auto sum = std::ranges::find(trial.sums, objective.metric, &MetricSum::metric);
  return "the mean of " + count_of(std::ssize(sum->recent), "report");
}

std::string searched_params_text(const Space& space, const Params& params) {
  std::vector<std::string> parts;
  for (const std::string& name : searched_names(space)) {
    if (parts.size() == most_params) return join(parts, " ") + " ...";
    if (const Value* value = find_named(params, name)) {
      parts.push_back(first_line(name, widest_value) + "=" + short_value(*value));
    }
  }
  return join(parts, " ");
}

std::string counts_text(const History& history) {
  using enum TrialState;
  std::vector<std::string> parts;
  for (const TrialState state : {completed, stopped, failed, running, paused}) {
    if (history.trials().count(state) > 0)
      parts.push_back(fmt::format("{} {}", history.trials().count(state), state_name(state)));
  }
  std::int64_t unstarted = 0;
  for (TrialId id = 0; history.trials().count(paused) > 0 && id < history.size(); ++id)
    unstarted += history[id].state == paused && history[id].runs == 0 ? 1 : 0;
  if (unstarted > 0) parts.back() += fmt::format(" ({} not yet started)", unstarted);
  return parts.empty() ? "no trials yet" : join(parts);
}

std::string gpu_text(const History& history) {
  const GpuUse& use = history.trials().gpu();
  std::vector<std::string> parts;
  if (const auto percent = use.percent())
    parts.push_back(fmt::format("busy for {:.0f}% of the trials' time", *percent));
  if (use.memory_mb)
    parts.push_back(fmt::format("up to {:.0f} MiB held by one trial", *use.memory_mb));
  return parts.empty() ? "" : "GPUs: " + join(parts) + "\n";
}

std::string best_trials_text(const Config& config, const History& history) {
  if (config.trains_one_model()) return "";
  const bool confirms = !config.original_trials.empty();
  if (!config.groups.empty() && !confirms) return groups_text(config, history);
  std::vector<RepeatSummary> ranked;
  std::vector<std::vector<std::string>> rows;
  std::vector<const Params*> params;
  std::vector<Metrics> other_scores;
  std::string title = "Best trials", remark;
  if (config.repeats > 1 || confirms) {
    title = "Best configurations";
    ranked = best_configurations(history, config.repeats, confirms ? history.size() : most_shown);
    remark = lost_repeats_text(config, history);
    rows.push_back({"configuration", "count", "mean", "std"});
    if (confirms) rows.back().emplace_back("original_trial");
    for (const RepeatSummary& sum : ranked) {
      rows.push_back({std::to_string(sum.configuration), std::to_string(sum.scored.size()),
                      short_number(sum.score.mean), short_number(sum.score.deviation)});
      if (confirms) rows.back().push_back(original_of(config, sum.configuration));
      params.push_back(&history[sum.trials.front()].params);
      other_scores.push_back(sum.other_scores);
    }
  } else {
    rows.push_back({"trial", "state", config.objective.progress.name, config.objective.metric});
    std::vector<TrialId> front;
    if (!config.objective.others.empty()) front = history.pareto_front();
    if (!front.empty()) {
      title = fmt::format("Pareto front ({}{}, in pareto.csv)",
                          front.size() > most_of_front ? fmt::format("{} of ", most_of_front) : "",
                          count_of(std::ssize(front), "trial"));
    }
    const std::vector<TrialId> shown = front.empty() ? history.best(most_shown) : thinned(front);
    remark = order_text(history, shown);
    for (const TrialId id : shown) {
      const TrialRecord& trial = history[id];
      rows.push_back({std::to_string(id), std::string(state_name(trial.state)),
                      progress_number(trial.progress()), short_number(*trial.score)});
      params.push_back(&history.checkpoints().params_at(trial, trial.score_epoch));
      other_scores.push_back(trial.other_scores);
    }
  }
  if (params.empty()) return "";
  std::vector<std::string> metrics = config.objective.other_metrics();
  std::erase(metrics, config.objective.metric);
  for (const std::string& metric : metrics) {
    rows[0].push_back(first_line(metric, widest_value));
    for (std::size_t i = 0; i < params.size(); ++i) {
      const double* score = find_named(other_scores[i], metric);
      rows[i + 1].push_back(score ? short_number(*score) : "-");
    }
  }
  metrics.push_back(config.objective.metric);
  std::vector<std::string> names = searched_names(config.space);
  names.resize(std::min(names.size(), most_params));
  for (const std::string& name : names) {
    rows[0].push_back((std::ranges::count(metrics, name) > 0 ? "params_" : "") +
                      first_line(name, widest_value));
    for (std::size_t i = 0; i < params.size(); ++i) {
      const Value* value = find_named(*params[i], name);
      rows[i + 1].push_back(value ? short_value(*value) : "-");
    }
  }
  // In a sweep the best mean is also the luckiest of many, so only new seeds can confirm it.
  for (int group = 0; confirms && group < history.groups().size(); ++group) {
    std::vector<RepeatSummary> own = ranked;
    std::erase_if(
        own, [&](const RepeatSummary& sum) { return history[sum.trials.front()].group != group; });
    remark += lead_text(config, own);
  }
  return title + ":\n" + aligned(rows) + remark;
}

std::string winner_text(const Config& config, const History& history) {
  const auto won = winner(history, config.repeats);
  if (!won) return infeasible_text(config, history);
  if (!config.groups.empty() && config.searches()) return group_files_text(config, history);
  const TrialRecord& trial = history[won->trial];
  std::string text;
  if (config.searches()) {
    text = fmt::format("Best parameters (trial {}, {}{} {}):\n", trial.id,
                       won->repeats || config.objective.mean ? "mean " : "",
                       config.objective.metric, short_number(*won->score));
    for (const Parameter& parameter : config.space.all()) {
      const Value* value = find_named(won->params, parameter.name);
      if (!value || std::holds_alternative<Value>(parameter.domain)) continue;
      text += fmt::format("  {} = {}\n", toml_key(parameter.name),
                          is_none(*value) ? "None" : first_line(to_toml(*value), 200));
    }
    if (!trial.copies.empty()) {
      text += fmt::format(
          "These values changed during training. To train the same schedule again: {}\n",
          join(CommandLines(config.directory, history).replay(), "best"));
    }
  } else if (!trial.rows.empty()) {
    text = config.objective.mean
               ? fmt::format("Means of {}:\n", count_of(std::ssize(trial.rows), "epoch"))
           : measures_progress(history)
               ? fmt::format("Metrics at {}:\n", config.objective.progress.text(
                                                     trial.extent_at(trial.score_epoch).progress))
               : fmt::format("Metrics at epoch {}:\n", trial.score_epoch);
    for (const auto& [name, value] : scored_metrics(history, trial)) {
      text += fmt::format("  {} = {}\n", name, short_number(value));
    }
  }
  if (const std::string origin = score_origin(config.objective, trial); !origin.empty())
    text += fmt::format("Its {} is {}.\n", config.objective.metric, origin);
  if (const std::string path = weights_text(config, trial); !path.empty())
    text += fmt::format("Checkpoint: {}\n", path);
  if (const std::string path = own_files_text(config, trial); !path.empty())
    text += fmt::format("Files: {}\n", path);
  return text;
}

bool has_top_replay(const fs::path& directory) {
  std::error_code unknown;
  return fs::exists(directory / layout::top_replay / layout::journal, unknown);
}

std::string next_steps_text(const Config& config, const History& history,
                            const std::vector<ParameterImportance>& importances) {
  const CommandLines commands(config.directory, history);
  std::string text;
  for (const auto& [advice, command] :
       next_steps(config, history, commands, importances, has_top_replay(config.directory))) {
    text += fmt::format("  {}\n{}", advice, command.empty() ? "" : "    " + command + "\n");
  }
  return text.empty() ? "" : "What to do next:\n" + text;
}

std::vector<FailureGroup> group_failures(const History& history) {
  std::vector<FailureGroup> groups;
  std::map<std::string, std::size_t> by_kind;
  for (TrialId id = 0; id < history.size(); ++id) {
    if (history[id].state != TrialState::failed) continue;
    const auto [entry, is_new] =
        by_kind.try_emplace(kind_of_failure(history[id].error), groups.size());
    if (is_new) groups.push_back({history[id].error});
    groups[entry->second].trials.push_back(id);
  }
  std::ranges::stable_sort(groups, std::greater{},
                           [](const FailureGroup& group) { return group.trials.size(); });
  return groups;
}

std::string repeated_epochs_text(const Config& config, const History& history) {
  std::int64_t trials = 0;
  double unsaved = 0;
  bool any_saves = false;
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    const int saved = trial.checkpoints.empty() ? 0 : trial.checkpoints.back().epoch;
    any_saves = any_saves || saved > 0;
    if (trial.state != TrialState::paused || trial.epochs() <= saved) continue;
    ++trials;
    unsaved += trial.progress() - trial.extent_at(saved).progress;
  }
  if (trials == 0) return "";
  const char* remedy = !config.trial.entry.checkpoint.empty()
                           ? "have the command save more often to lose less"
                       : any_saves ? "lower checkpoint.interval to lose less"
                       : config.trial.entry.kind == Entry::Kind::command
                           ? "to keep them, name what the command saves in trial.checkpoint, and "
                             "pass it {trial.resume_from}"
                           : "to keep them, save checkpoints, as trial.epochs(model=...) does, or "
                             "if you do, lower checkpoint.interval";
  return fmt::format(
      "Paused: {} {} no checkpoint of the last epoch, so a resume trains {} again; {}\n",
      count_of(trials, "trial"), trials == 1 ? "has" : "have",
      config.objective.progress.text(unsaved), remedy);
}

std::string ranks_text(const Config& config, const History& history) {
  std::string text;
  for (const SizeWait& wait :
       size_waits(config.trial.sizing, history, sizes_on_offer(history.jobs()))) {
    const Found found = wait.finding();
    text += fmt::format("Waiting: {}; {}\n", found.message, found.remedy);
  }
  std::vector<TrialId> resized;
  for (TrialId id = 0; id < history.size(); ++id) {
    if (!history[id].resizes.empty()) resized.push_back(id);
  }
  if (resized.empty()) return text;
  return text +
         fmt::format("Ranks changed: trial {} went {}{}\n", resized.front(),
                     resizes_text(history[resized.front()]),
                     resized.size() > 1
                         ? fmt::format("; ranks_changed in trials.csv has all {}", resized.size())
                         : "");
}

std::string failures_text(const History& history) {
  const auto groups = group_failures(history);
  if (groups.empty()) return "";
  std::string text = "Failures:\n";
  for (std::size_t i = 0; i < std::min(groups.size(), most_shown); ++i) {
    const auto& [cause, trials] = groups[i];
    text += fmt::format("  {}{}: {}\n",
                        trials.size() > 1 ? count_of(std::ssize(trials), "trial") + ", as in " : "",
                        layout::log(trials.front()).string(), cause);
  }
  if (groups.size() > most_shown)
    text += fmt::format("  and {} more causes, in trials.csv\n", groups.size() - most_shown);
  return text;
}

}  // namespace hpsweep

#include "launcher/views/report/sweep_data.hpp"

#include <span>

#include "core/base/fields.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/queue.hpp"
#include "launcher/views/amounts.hpp"
#include "launcher/views/report/activity_data.hpp"
#include "launcher/views/report/compact_json.hpp"
#include "launcher/views/report/trial_data.hpp"
#include "launcher/views/status_text.hpp"
#include "launcher/views/trial_paths.hpp"
#include "sweep/analysis/command_lines.hpp"
#include "sweep/analysis/next_steps.hpp"
#include "sweep/analysis/progress.hpp"
#include "sweep/config/params.hpp"
#include "sweep/history/repeats.hpp"

namespace hpsweep {
namespace {

Json winner_data(const Config& config, const History& history) {
  const auto won = winner(history, config.repeats);
  if (!won) return {};
  const Checkpoint* checkpoint = history[won->trial].scored_checkpoint();
  Json params = Json::array();
  for (const auto& [name, value] : won->params) {
    params.push_back({{"name", name},
                      {"text", value_text(value)},
                      {"toml", cut_text(toml_key(name) + " = " + to_toml(value), 1000)}});
  }
  return {{"trial", won->trial},
          {"score", short_json(won->score)},
          {"deviation", won->repeats && won->repeats->scored.size() > 1
                            ? short_json(won->repeats->score.deviation)
                            : Json()},
          {"checkpoint", checkpoint ? Json(layout::checkpoint(checkpoint->file).string()) : Json()},
          {"files", own_files_text(config, history[won->trial])},
          {"params", std::move(params)}};
}

// For the table of what differs between sweeps.
Json settings_data(const Config& stored) {
  Json settings = Json::array();
  for (const auto& [key, value] : stored.fixed) settings.push_back({key, value_text(value)});
  settings.push_back({"sweep.repeats", std::to_string(stored.repeats)});
  const Sizing& sizing = stored.trial.sizing;
  settings.push_back({"trial.ranks", sizing.ranks_formula ? sizing.ranks_formula->text()
                                                          : std::to_string(sizing.most_ranks())});
  if (const auto share = sizing.gpus_per_rank)
    settings.push_back({"trial.gpus_per_rank", sizing.share_formula ? sizing.share_formula->text()
                                                                    : short_number(*share)});
  for (const Parameter& parameter : stored.space.all())
    settings.push_back(
        {"params." + parameter.name, cut_text(to_toml(declaration(parameter)), 200)});
  return settings;
}

void add_troubles(Json& data, const History& history, const std::vector<FailureGroup>& failures) {
  constexpr std::size_t most = 20;
  data["failures"] = data["findings"] = Json::array();
  for (const auto& [cause, trials] : std::span(failures).first(std::min(most, failures.size()))) {
    data["failures"].push_back(
        {{"cause", cut_text(cause, 500)}, {"first", trials.front()}, {"count", trials.size()}});
  }
  for (const auto& [code, message, remedy] : history.jobs().findings()) {
    if (data["findings"].size() == most) break;
    data["findings"].push_back({{"code", code}, {"message", message}, {"remedy", remedy}});
  }
}

// Each is [time, trials, trial seconds, score].
Json progress_data(const Config& config, const History& history, const Timeline& timeline) {
  std::vector<Improvement> steps;
  if (config.scheduler.changes_params) {
    steps = timeline.best_reports;  // Under PBT all trials end together.
  } else {
    steps = improvements(history, config.repeats, timeline.ends);
  }
  Json list = Json::array();
  for (const std::size_t i : even_indices(steps.size(), 1000)) {
    const auto& [time, trials, seconds, score] = steps[i];
    list.push_back({short_json(time), trials, short_json(seconds), short_json(score)});
  }
  return list;
}

}  // namespace

Json sweep_data(const fs::path& directory, std::size_t sweeps) {
  TimelineBuilder builder;
  SweepStatus status = read_status(directory, [&](const Record& record, const History& history) {
    builder.take(record, history);
  });
  const Timeline timeline = builder.finish(status.owner ? std::optional(status.now) : std::nullopt);
  // A comparison would ask squeue once for each sweep.
  if (sweeps == 1) status.queued = Queue().jobs_for(directory, &status);
  status.sweep.config.directory = fs::canonical(directory);
  const Config& config = status.sweep.config;
  const History& history = status.sweep.history;
  const Objective& objective = config.objective;
  const CommandLines commands(config.directory, history);
  const auto [importances, why_no_importance] = parameter_importances(config, history);
  const auto failures = group_failures(history);

  double trial_seconds = 0;
  for (TrialId id = 0; id < history.size(); ++id) trial_seconds += history[id].seconds;
  Json data{{"name", config.name},
            {"directory", config.directory.string()},
            {"plan", plan_text(config, history)},
            {"state", word_for(status.state)},
            {"state_text", state_text(status)},
            {"metric", objective.metric},
            {"maximize", objective.maximize},
            {"mean", objective.mean},
            {"goal_text", objective.scalar() && objective.window == 1 ? "" : goal_text(objective)},
            {"window", objective.window},
            {"unit", objective.progress.name},
            {"measured", measures_progress(history)},
            {"spent", status.spent ? spent_text(*config.budget, *status.spent) : ""},
            {"why_no_importance", why_no_importance},
            {"constrained", !objective.constraints.empty()},
            {"repeats", config.repeats},
            {"begun", history.size()},
            {"trained", total_progress(history)},
            {"trial_seconds", trial_seconds},
            {"busy_share", or_null(status.busy_share)},
            {"gpu_percent", or_null(history.trials().gpu().percent())},
            {"replay", commands.replay()},
            {"best", winner_data(config, history)},
            {"settings", settings_data(commands.stored_config())},
            {"progress", progress_data(config, history, timeline)},
            {"activity", activity_data(history, timeline, sweeps)}};
  using enum TrialState;
  for (const TrialState state : {completed, stopped, failed, running, paused})
    data["counts"][std::string(state_name(state))] = history.trials().count(state);
  data["goals"] = data["next_steps"] = Json::array();
  for (const Goal& goal : objective.goals())
    data["goals"].push_back({{"metric", goal.metric}, {"maximize", goal.maximize}});
  for (const auto& [text, command] :
       next_steps(config, history, commands, importances, has_top_replay(config.directory)))
    data["next_steps"].push_back({{"text", text}, {"command", command}});
  add_troubles(data, history, failures);
  add_trial_data(data, {config, history, timeline, importances, failures}, sweeps);
  return data;
}

}  // namespace hpsweep

#include "launcher/views/table.hpp"
#include "sweep/history/repeats.hpp"

#include <cmath>

namespace hpsweep {
namespace {

double to_milliseconds(double seconds) { return std::round(seconds * 1e3) / 1e3; }

// A metric has the same name in both tables.
void add_metrics(Table& table, const Config& config, const History& history,
                 std::vector<Column::Numbers> columns) {
  std::set<std::string> fixed{"trial", "state", "epochs", "epoch", "score", "seconds", "error"};
  if (config.seeds_by_repeat) fixed.insert({"configuration", "repeat"});
  const auto& names = history.metric_names();
  std::set<std::string> taken(names.begin(), names.end());
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::string name = names[i];
    if (fixed.contains(name) || name.starts_with("params_")) {
      while (!taken.insert(name).second) name.insert(0, "metric_");
    }
    table.push_back({name, std::move(columns[i])});
  }
}

void add_params(Table& table, const Space& space, const std::vector<const Params*>& rows) {
  std::unordered_map<std::string_view, Column::Values> columns;
  for (const Parameter& parameter : space) columns[parameter.name].resize(rows.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const auto& [name, value] : *rows[row]) {
      if (const auto column = columns.find(name); column != columns.end())
        column->second[row] = &value;
    }
  }
  for (const Parameter& parameter : space)
    table.push_back({"params_" + parameter.name, std::move(columns[parameter.name])});
}

}  // namespace

Table trials_table(const Config& config, const History& history) {
  const std::size_t count = history.size();
  Column::Integers ids, epochs;
  Column::Numbers scores, seconds;
  Column::Texts states, errors;
  Column::Integers configurations, repeats;
  std::vector<const Params*> params;
  std::vector<Column::Numbers> metrics(history.metric_names().size(), Column::Numbers(count));

  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    ids.push_back(id);
    states.emplace_back(state_name(trial.state));
    epochs.push_back(trial.epochs());
    scores.push_back(trial.state == TrialState::failed ? std::nullopt : trial.score);
    seconds.emplace_back(to_milliseconds(trial.seconds));
    errors.push_back(trial.error);
    params.push_back(&history.params_at(trial, trial.epochs()));
    configurations.push_back(trial.configuration);
    repeats.push_back(trial.repeat.value_or(0));
    for (const Row& row : trial.rows) {
      for (const auto& [metric, value] : row.values) metrics[metric][id] = value;
    }
  }
  Table table;
  table.push_back({"trial", std::move(ids)});
  table.push_back({"state", std::move(states)});
  table.push_back({"epochs", std::move(epochs)});
  table.push_back({"score", std::move(scores)});
  table.push_back({"seconds", std::move(seconds)});
  table.push_back({"error", std::move(errors)});
  add_params(table, config.space, params);
  add_metrics(table, config, history, std::move(metrics));
  if (config.seeds_by_repeat) {
    table.push_back({"configuration", std::move(configurations)});
    table.push_back({"repeat", std::move(repeats)});
  }
  return table;
}

Table metrics_table(const Config& config, const History& history) {
  std::size_t count = 0;
  for (TrialId id = 0; id < history.size(); ++id) count += history[id].rows.size();
  Column::Integers ids(count), epochs(count);
  Column::Numbers seconds(count);
  std::vector<Column::Numbers> metrics(history.metric_names().size());
  for (Column::Numbers& column : metrics) column.resize(count);

  std::vector<const Params*> params;
  std::size_t at = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    for (const Row& row : history[id].rows) {
      ids[at] = id;
      epochs[at] = row.epoch;
      seconds[at] = to_milliseconds(row.seconds);
      for (const auto& [metric, value] : row.values) metrics[metric][at] = value;
      if (config.changes_params) params.push_back(&history.params_at(history[id], row.epoch));
      ++at;
    }
  }
  Table table;
  table.push_back({"trial", std::move(ids)});
  table.push_back({"epoch", std::move(epochs)});
  table.push_back({"seconds", std::move(seconds)});
  add_metrics(table, config, history, std::move(metrics));
  if (config.changes_params) add_params(table, config.space, params);
  return table;
}

Table summary_table(const Config& config, const History& history) {
  const auto& names = history.metric_names();
  Column::Integers ids, counts;
  // The score's mean and deviation, and then each metric's.
  std::vector<Column::Numbers> spreads(2 + 2 * names.size());
  std::vector<const Params*> params;
  for (TrialId id = 0; id < history.configurations(); ++id) {
    const RepeatSummary sum = summarize_repeats(history, id, config.repeats);
    ids.push_back(id);
    counts.push_back(std::ssize(sum.scored));
    params.push_back(&history[sum.trials.front()].params);
    std::vector<std::vector<double>> values(1 + names.size());
    for (const TrialId trial : sum.scored) {
      values[0].push_back(*history[trial].score);
      const Metrics metrics = history.latest_metrics(history[trial], history[trial].score_epoch);
      for (std::size_t at = 0; const auto& [name, value] : metrics) {
        while (names[at] != name) ++at;
        values[1 + at].push_back(value);
      }
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      const MeanAndDeviation spread = mean_and_deviation(values[i]);
      spreads[2 * i].push_back(values[i].empty() ? std::nullopt : std::optional(spread.mean));
      spreads[2 * i + 1].push_back(values[i].size() < 2 ? std::nullopt
                                                        : std::optional(spread.deviation));
    }
  }
  Table table{{"configuration", ids}, {"count", counts}, {"mean", spreads[0]}, {"std", spreads[1]}};
  add_params(table, config.space, params);
  for (std::size_t i = 0; i < names.size(); ++i) {
    table.push_back({"mean_" + names[i], std::move(spreads[2 * i + 2])});
    table.push_back({"std_" + names[i], std::move(spreads[2 * i + 3])});
  }
  return table;
}

}  // namespace hpsweep

#include "launcher/output/table.hpp"

#include <cmath>

namespace hpsweep {
namespace {

double to_milliseconds(double seconds) { return std::round(seconds * 1e3) / 1e3; }

// A metric has the same name in both tables.
void add_metrics(Table& table, const History& history, std::vector<Column::Numbers> columns) {
  const std::set<std::string> fixed{"trial", "state",   "epochs", "epoch",
                                    "score", "seconds", "error"};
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

}  // namespace

Table trials_table(const History& history, const Space& space) {
  const std::size_t count = history.size();
  Column::Integers ids, epochs;
  Column::Numbers scores, seconds;
  Column::Texts states, errors;
  std::unordered_map<std::string_view, Column::Values> params;
  for (const Parameter& parameter : space) params[parameter.name].resize(count);
  std::vector<Column::Numbers> metrics(history.metric_names().size(), Column::Numbers(count));

  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    ids.push_back(id);
    states.emplace_back(state_name(trial.state));
    epochs.push_back(trial.epochs());
    scores.push_back(trial.state == TrialState::failed ? std::nullopt : trial.score);
    seconds.emplace_back(to_milliseconds(trial.seconds));
    errors.push_back(trial.error);
    for (const auto& [name, value] : trial.params) {
      if (const auto column = params.find(name); column != params.end())
        column->second[id] = &value;
    }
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
  for (const Parameter& parameter : space) {
    table.push_back({"params_" + parameter.name, std::move(params[parameter.name])});
  }
  add_metrics(table, history, std::move(metrics));
  return table;
}

Table metrics_table(const History& history) {
  std::size_t count = 0;
  for (TrialId id = 0; id < history.size(); ++id) count += history[id].rows.size();
  Column::Integers ids(count), epochs(count);
  Column::Numbers seconds(count);
  std::vector<Column::Numbers> metrics(history.metric_names().size());
  for (Column::Numbers& column : metrics) column.resize(count);

  std::size_t at = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    for (const Row& row : history[id].rows) {
      ids[at] = id;
      epochs[at] = row.epoch;
      seconds[at] = to_milliseconds(row.seconds);
      for (const auto& [metric, value] : row.values) metrics[metric][at] = value;
      ++at;
    }
  }
  Table table;
  table.push_back({"trial", std::move(ids)});
  table.push_back({"epoch", std::move(epochs)});
  table.push_back({"seconds", std::move(seconds)});
  add_metrics(table, history, std::move(metrics));
  return table;
}

}  // namespace hpsweep

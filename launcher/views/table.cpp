#include "launcher/views/table.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "sweep/analysis/progress.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/history/sizes.hpp"

namespace hpsweep {
namespace {

double to_milliseconds(double seconds) { return std::round(seconds * 1e3) / 1e3; }

// The metrics that have a column in a table, by index into Scores::metric_names().
using MetricColumns = std::map<int, Column::Numbers>;

// This many metrics always get a column, however rare they are.
constexpr std::size_t always_kept = 100;

// `filled` counts, for each metric, the rows in which it has a value. A rare metric gets no column
// in a large table. Otherwise, if each trial had metric names of its own, the table would grow with
// the square of the number of trials.
std::vector<int> dense_metrics(const History& history, const std::vector<std::size_t>& filled,
                               std::size_t rows) {
  constexpr std::size_t small_table_cells = 10'000'000, rare_one_in = 100;
  std::vector<std::string> ranked = history.objective().other_metrics();
  ranked.push_back(history.objective().metric);
  std::vector<int> dense;
  for (std::size_t i = 0; i < filled.size(); ++i) {
    if (rows * filled.size() <= small_table_cells || i < always_kept ||
        filled[i] * rare_one_in >= rows ||
        std::ranges::count(ranked, history.scores().metric_names()[i]) > 0) {
      dense.push_back(static_cast<int>(i));
    }
  }
  return dense;
}

std::vector<int> all_metrics(const History& history) {
  std::vector<int> all(history.scores().metric_names().size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// What a trial's function has returned, as one more row.
class ReturnedRows {
 public:
  explicit ReturnedRows(const History& history) {
    for (const std::string& name : history.scores().metric_names())
      indices_.emplace(name, static_cast<int>(indices_.size()));
  }

  [[nodiscard]] Row of(const TrialRecord& trial) const {
    Row row;
    for (const auto& [name, value] : trial.result)
      row.values.emplace_back(indices_.at(name), value);
    return row;
  }

 private:
  std::unordered_map<std::string_view, int> indices_;
};

std::size_t count_reports(const History& history) {
  std::size_t count = 0;
  for (TrialId id = 0; id < history.size(); ++id) count += history[id].rows.size();
  return count;
}

std::vector<int> dense_in_reports(const History& history) {
  std::vector<std::size_t> filled(history.scores().metric_names().size());
  if (filled.size() <= always_kept) return all_metrics(history);
  for (TrialId id = 0; id < history.size(); ++id) {
    for (const Row& row : history[id].rows) {
      for (const auto& [metric, value] : row.values) ++filled[metric];
    }
  }
  return dense_metrics(history, filled, count_reports(history));
}

std::vector<int> dense_in_trials(const History& history) {
  std::vector<std::size_t> filled(history.scores().metric_names().size());
  if (filled.size() <= always_kept) return all_metrics(history);
  std::vector<TrialId> counted(filled.size(), -1);
  const ReturnedRows returned(history);
  for (TrialId id = 0; id < history.size(); ++id) {
    for (const Row& row : history[id].rows) {
      for (const auto& [metric, value] : row.values) {
        if (std::exchange(counted[metric], id) != id) ++filled[metric];
      }
    }
    for (const auto& [metric, value] : returned.of(history[id]).values) {
      if (std::exchange(counted[metric], id) != id) ++filled[metric];
    }
  }
  return dense_metrics(history, filled, history.size());
}

MetricColumns empty_columns(const std::vector<int>& metrics, std::size_t rows) {
  MetricColumns columns;
  for (const int metric : metrics) columns[metric].resize(rows);
  return columns;
}

void fill_cells(MetricColumns& columns, std::size_t at, const Row& row) {
  for (const auto& [metric, value] : row.values) {
    if (const auto column = columns.find(metric); column != columns.end())
      column->second[at] = value;
  }
}

// A metric has the same name in both tables.
void add_metrics(Table& table, const Config& config, const History& history,
                 MetricColumns columns) {
  std::set<std::string> fixed{"trial", "state", "epochs", "epoch", "score", "seconds", "error"};
  if (config.seeds_by_repeat) fixed.insert({"configuration", "repeat"});
  const auto& names = history.scores().metric_names();
  std::set<std::string> taken(names.begin(), names.end());
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::string name = names[i];
    if (fixed.contains(name) || name.starts_with("params_")) {
      while (!taken.insert(name).second) name.insert(0, "metric_");
    }
    if (auto column = columns.extract(static_cast<int>(i)))
      table.push_back({name, std::move(column.mapped())});
  }
}

void add_params(Table& table, const Space& space, const std::vector<const Params*>& rows) {
  std::unordered_map<std::string_view, Column::Values> columns;
  const std::vector<Parameter> parameters = space.all();
  for (const Parameter& parameter : parameters) columns[parameter.name].resize(rows.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const auto& [name, value] : *rows[row]) {
      if (const auto column = columns.find(name); column != columns.end())
        column->second[row] = &value;
    }
  }
  for (const Parameter& parameter : parameters)
    table.push_back({"params_" + parameter.name, std::move(columns[parameter.name])});
}

// Adds a column of hpsweep's own. If a user's metric has that name, this column gets a prefix.
void add_own_column(Table& table, Column column) {
  while (std::ranges::count(table, column.name, &Column::name) > 0)
    column.name.insert(0, "hpsweep_");
  table.push_back(std::move(column));
}

const Value* flag_cell(bool flag) {
  static const Value yes{true}, no{false};
  return flag ? &yes : &no;
}

// A metric's own column has its last value, which is its score only under score = "last" and with
// no window.
void add_ranking(Table& table, const History& history) {
  const Objective& objective = history.objective();
  if (!objective.constraints.empty()) {
    Column::Values feasible;
    feasible.reserve(history.size());
    for (TrialId id = 0; id < history.size(); ++id) {
      feasible.push_back(flag_cell(history[id].state != TrialState::failed &&
                                   history.ranking().feasible(history[id])));
    }
    add_own_column(table, {"feasible", std::move(feasible)});
  }
  if (!objective.best_epoch && !objective.averages()) return;
  for (const std::string& metric : objective.other_metrics()) {
    Column::Numbers scores(history.size());
    for (TrialId id = 0; id < history.size(); ++id) {
      const double* score = find_named(history[id].other_scores, metric);
      if (score && history[id].state != TrialState::failed) scores[id] = *score;
    }
    add_own_column(table, {"score_" + metric, std::move(scores)});
  }
}

void add_code_versions(Table& table, const History& history) {
  Column::Texts hashes;
  for (TrialId id = 0; id < history.size(); ++id) {
    const CodeVersion* code = history.jobs().code_of(history[id]);
    hashes.push_back(code ? code->hash : "");
  }
  add_own_column(table, {"code_version", std::move(hashes)});
}

void add_sizes(Table& table, const Sizing& sizing, const History& history) {
  Column::Integers ranks(history.size());
  Column::Texts changes;
  for (TrialId id = 0; id < history.size(); ++id) {
    ranks[id] = history[id].ranks;
    if (history[id].resizes.empty()) continue;
    changes.resize(history.size());
    changes[id] = resizes_text(history[id]);
  }
  add_own_column(table, {"ranks", std::move(ranks)});
  if (!changes.empty()) add_own_column(table, {"ranks_changed", std::move(changes)});
  if (!sizing.share_formula && !history.trials().any_enlarged()) return;
  Column::Numbers shares(history.size());
  for (TrialId id = 0; id < history.size(); ++id)
    shares[id] = sizing.share_for(demand_of(sizing, history[id]));
  add_own_column(table, {"gpus_per_rank", std::move(shares)});
}

void add_notes(Table& table, const History& history) {
  for (const std::string& name : history.trials().note_names()) {
    Column::Values cells;
    for (TrialId id = 0; id < history.size(); ++id)
      cells.push_back(find_named(history[id].notes, name));
    add_own_column(table, {"note_" + name, std::move(cells)});
  }
}

void add_gpu_columns(Table& table, const History& history) {
  const auto has_gpus = [](const JobRecord& job) { return job.joined.allocation.gpus > 0; };
  if (std::ranges::none_of(history.jobs().all(), has_gpus) && history.trials().gpu().empty())
    return;
  Column::Numbers percent(history.size()), memory(history.size());
  for (TrialId id = 0; id < history.size(); ++id) {
    percent[id] = history[id].gpu.percent();
    memory[id] = history[id].gpu.memory_mb;
  }
  add_own_column(table, {"gpu_percent", std::move(percent)});
  add_own_column(table, {"gpu_memory_mb", std::move(memory)});
}

}  // namespace

Table rows_of(const Table& table, const std::vector<TrialId>& rows) {
  Table part;
  for (const Column& column : table) {
    const auto add = [&]<class Cells>(const Cells& cells) {
      Cells chosen;
      chosen.reserve(rows.size());
      for (const TrialId row : rows) chosen.push_back(cells[row]);
      part.push_back({column.name, std::move(chosen)});
    };
    std::visit(add, column.cells);
  }
  return part;
}

Table trials_table(const Config& config, const History& history) {
  const std::size_t count = history.size();
  Column::Integers ids, epochs;
  Column::Numbers scores, seconds, progress;
  Column::Texts states, errors;
  Column::Integers configurations, repeats;
  std::vector<const Params*> params;
  MetricColumns metrics = empty_columns(dense_in_trials(history), count);
  const ReturnedRows returned(history);

  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    ids.push_back(id);
    states.emplace_back(state_name(trial.state));
    epochs.push_back(trial.epochs());
    progress.emplace_back(trial.progress());
    scores.push_back(trial.state == TrialState::failed ? std::nullopt : trial.score);
    seconds.emplace_back(to_milliseconds(trial.seconds));
    errors.push_back(trial.error);
    params.push_back(&history.checkpoints().params_at(trial, trial.epochs()));
    configurations.push_back(trial.configuration);
    repeats.push_back(trial.repeat.value_or(0));
    for (const Row& row : trial.rows) fill_cells(metrics, id, row);
    fill_cells(metrics, id, returned.of(trial));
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
  if (measures_progress(history)) add_own_column(table, {"progress", std::move(progress)});
  add_ranking(table, history);
  add_code_versions(table, history);
  add_sizes(table, config.trial.sizing, history);
  add_notes(table, history);
  add_gpu_columns(table, history);
  return table;
}

Table metrics_table(const Config& config, const History& history) {
  const std::size_t count = count_reports(history);
  Column::Integers ids(count), epochs(count);
  const bool has_progress = measures_progress(history);
  Column::Numbers seconds(count), progress(has_progress ? count : 0);
  MetricColumns metrics = empty_columns(dense_in_reports(history), count);

  std::vector<const Params*> params;
  std::size_t at = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    for (const Row& row : history[id].rows) {
      ids[at] = id;
      epochs[at] = row.epoch;
      seconds[at] = to_milliseconds(row.seconds);
      if (has_progress) progress[at] = row.extent.progress;
      fill_cells(metrics, at, row);
      if (config.scheduler.changes_params)
        params.push_back(&history.checkpoints().params_at(history[id], row.epoch));
      ++at;
    }
  }
  Table table;
  table.push_back({"trial", std::move(ids)});
  table.push_back({"epoch", std::move(epochs)});
  table.push_back({"seconds", std::move(seconds)});
  add_metrics(table, config, history, std::move(metrics));
  if (config.scheduler.changes_params) add_params(table, config.space, params);
  if (has_progress) add_own_column(table, {"progress", std::move(progress)});
  return table;
}

std::size_t count_rare_metrics(const History& history) {
  return history.scores().metric_names().size() - dense_in_reports(history).size();
}

Table rare_metrics_table(const History& history) {
  const std::vector<int> dense = dense_in_reports(history);
  Column::Integers ids, epochs;
  Column::Texts names;
  Column::Numbers values;
  for (TrialId id = 0; id < history.size(); ++id) {
    for (const Row& row : history[id].rows) {
      for (const auto& [metric, value] : row.values) {
        if (std::ranges::binary_search(dense, metric)) continue;
        ids.push_back(id);
        epochs.push_back(row.epoch);
        names.push_back(history.scores().metric_names()[metric]);
        values.emplace_back(value);
      }
    }
  }
  return {{"trial", ids}, {"epoch", epochs}, {"metric", names}, {"value", values}};
}

Table summary_table(const Config& config, const History& history) {
  std::vector<std::string> names;
  std::unordered_map<std::string, std::size_t> places;
  for (const int metric : dense_in_trials(history)) {
    names.push_back(history.scores().metric_names()[metric]);
    places[names.back()] = names.size();
  }
  Column::Integers ids, counts, lost;
  Column::Values feasible;
  // The score's mean and deviation, and then each metric's.
  std::vector<Column::Numbers> spreads(2 + 2 * names.size());
  std::vector<const Params*> params;
  for (TrialId id = 0; id < history.trials().configurations(); ++id) {
    const RepeatSummary sum = summarize_repeats(history, id, config.repeats);
    ids.push_back(id);
    counts.push_back(std::ssize(sum.scored));
    lost.push_back(sum.lost);
    feasible.push_back(
        flag_cell(history.ranking().losses(sum.score.mean, sum.other_scores).violation == 0));
    params.push_back(&history[sum.trials.front()].params);
    std::vector<std::vector<double>> values(1 + names.size());
    for (const TrialId trial : sum.scored) {
      values[0].push_back(*history[trial].score);
      for (const auto& [name, value] : scored_metrics(history, history[trial])) {
        if (const auto place = places.find(name); place != places.end())
          values[place->second].push_back(value);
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
  if (!config.objective.constraints.empty()) table.push_back({"feasible", std::move(feasible)});
  if (std::ssize(config.original_trials) >= history.trials().configurations() &&
      !config.original_trials.empty()) {
    const auto first = config.original_trials.begin();
    table.push_back(
        {"original_trial", Column::Integers(first, first + history.trials().configurations())});
  }
  if (std::ranges::count(lost, 0) < std::ssize(lost)) table.push_back({"lost", std::move(lost)});
  return table;
}

}  // namespace hpsweep

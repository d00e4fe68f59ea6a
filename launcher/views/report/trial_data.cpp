#include "launcher/views/report/trial_data.hpp"

#include <fcntl.h>

#include <numeric>
#include <unordered_set>

#include "launcher/store/layout.hpp"
#include "launcher/views/groups.hpp"
#include "launcher/views/report/compact_json.hpp"
#include "sweep/analysis/progress.hpp"
#include "sweep/history/curves.hpp"
#include "sweep/history/fair_order.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/study/replay.hpp"

namespace hpsweep {
namespace {

// Past these the page would be slow, and no clearer. The room is in bytes.
constexpr std::size_t most_trials_shown = 20'000, most_params_shown = 100, most_metrics_shown = 200,
                      most_notes_shown = 50, most_curves = 24, most_rungs = 8, most_copies = 20'000;
constexpr std::size_t room_for_trials = 8 << 20, room_for_long_curves = 4 << 20,
                      room_for_logs = 2 << 20;
constexpr std::size_t short_curve = 12, long_curve = 1000, log_end = 3000;

// Whole lines, unless the last one is too long.
std::string end_of_log(const fs::path& path) {
  const auto file = File::try_open(path, O_RDONLY);
  if (!file) return "";
  const std::uint64_t size = file->size(), from = size - std::min<std::uint64_t>(size, log_end);
  std::string text = file->read(from, log_end);
  if (const std::size_t cut = text.find('\n'); from > 0 && cut < text.size() - 1)
    text.erase(0, cut + 1);
  return text;
}

std::size_t bytes_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace).size();
}

class TrialData : TrialSources {
 public:
  TrialData(const TrialSources& sources, std::size_t sweeps)
      : TrialSources(sources), sweeps_(sweeps), ranks_(history.size(), -1) {
    choose_params();
    choose_metrics();
    for (std::size_t rank = 0; rank < best_.size(); ++rank)
      ranks_[best_[rank]] = static_cast<TrialId>(rank);
    for (const Merit& merit : fair_merits(history)) {
      if (merit.behind) held_back_.insert(merit.trial);
    }
    for (const Params& values : history.groups().all())
      place_of_group_.push_back(std::ranges::find(groups_, values, &GroupResult::values) -
                                groups_.begin());
  }

  void add_to(Json& data) const {
    data["params"] = params();
    data["groups"] = groups();
    data["metrics"] = metrics_;
    data["notes"] = notes_;
    data["rungs"] = Json::array();
    for (const double rung : rungs_) data["rungs"].push_back(short_json(rung));
    data["front_size"] = front_.size();
    data["omitted_columns"] = searched_names(config.space).size() - params_.size() +
                              history.trials().note_names().size() - notes_.size() +
                              omitted_metrics_;
    Json rows = trials();
    data["configurations"] = configurations(rows);
    data["trials"] = std::move(rows);
    add_lineage(data);
  }

 private:
  void choose_params() {
    for (const Parameter& parameter : config.space) {
      if (parameter.searched()) params_.push_back(&parameter);
    }
    if (params_.size() <= most_params_shown) return;
    std::ranges::stable_sort(params_, {}, [&](const Parameter* it) {
      return std::ranges::find(importances, it->name, &ParameterImportance::parameter);
    });
    params_.resize(most_params_shown);
  }

  // The objective's metrics come first, so they always have curves.
  void choose_metrics() {
    const auto& names = history.scores().metric_names();
    std::vector<std::string> wanted = config.objective.other_metrics();
    if (!config.objective.metric.empty()) wanted.insert(wanted.begin(), config.objective.metric);
    wanted.insert(wanted.end(), names.begin(), names.end());
    std::unordered_set<std::string> seen;
    for (const std::string& name : wanted) {
      if (seen.insert(name).second && metrics_.size() < most_metrics_shown)
        metrics_.push_back(name);
    }
    omitted_metrics_ = seen.size() - metrics_.size();
    for (std::size_t i = 0; i < std::min(metrics_.size(), most_curves); ++i)
      curves_.push_back(static_cast<int>(std::ranges::find(names, metrics_[i]) - names.begin()));
    notes_.resize(std::min(notes_.size(), most_notes_shown));
  }

  [[nodiscard]] Json params() const {
    Json list = Json::array();
    for (const Parameter* parameter : params_) {
      Json& entry = list.emplace_back(Json{{"name", parameter->name}});
      if (const auto* range = std::get_if<Range>(&parameter->domain)) {
        entry.update({{"low", range->low},
                      {"high", range->high},
                      {"log", range->log},
                      {"integer", range->integer}});
      } else {
        for (const Value& option : std::get<Choice>(parameter->domain).options)
          entry["options"].push_back(value_text(option));
      }
      if (std::ranges::count(config.objective.group_by, parameter->name) > 0)
        entry["groups"] = true;
      const auto measured =
          std::ranges::find(importances, parameter->name, &ParameterImportance::parameter);
      if (measured != importances.end()) entry["importance"] = measured->importance;
    }
    return list;
  }

  [[nodiscard]] Json groups() const {
    Json list = Json::array();
    for (const auto& [values, trials, won] : groups_) {
      list.push_back({{"label", group_label(values)},
                      {"count", trials.size()},
                      {"trial", won ? Json(won->trial) : Json()},
                      {"score", won ? short_json(won->score) : Json()}});
    }
    return list;
  }

  // A number, or the index of a choice.
  [[nodiscard]] Json values_of(const Params& params) const {
    Json values = Json::array();
    for (const Parameter* parameter : params_) {
      const Value* value = find_named(params, parameter->name);
      const auto* choice = std::get_if<Choice>(&parameter->domain);
      values.push_back(
          !value   ? Json()
          : choice ? Json(std::ranges::find(choice->options, *value) - choice->options.begin())
                   : short_json(as_number(*value)));
    }
    return values;
  }

  // The trials for the page, the most wanted first. After the first few, the best trials alternate
  // with a random sample of all.
  [[nodiscard]] std::vector<TrialId> candidates() const {
    std::vector<TrialId> order, sample(history.size());
    std::vector<bool> taken(history.size());
    const auto take = [&](TrialId id) {
      if (order.size() == most_trials_shown / sweeps_ || taken[id]) return;
      taken[id] = true;
      order.push_back(id);
    };
    if (const auto won = winner(history, config.repeats)) take(won->trial);
    for (const GroupResult& group : groups_) {
      if (group.winner) take(group.winner->trial);
    }
    for (std::size_t i = 0; i < std::min<std::size_t>(failures.size(), 20); ++i)
      take(failures[i].trials.front());
    for (const RepeatSummary& sum : best_configurations_) take(sum.scored.front());
    for (const std::size_t i : even_indices(front_.size(), 2000 / sweeps_)) take(front_[i]);
    std::iota(sample.begin(), sample.end(), 0);
    Random(0).shuffle(sample);
    for (std::size_t i = 0; i < sample.size(); ++i) {
      if (i < best_.size()) take(best_[i]);
      take(sample[i]);
    }
    return order;
  }

  // Thinned evenly, but with the rungs and the scored epoch.
  void put_curves(Json& entry, const TrialRecord& trial, std::size_t most_rows) const {
    std::set<const Row*> rows;
    for (const std::size_t i : even_indices(trial.rows.size(), most_rows))
      rows.insert(&trial.rows[i]);
    for (const double rung : rungs_) {
      if (const auto around = rows_around(trial, rung))
        rows.insert({around->before, around->after});
    }
    rows.insert(trial.row(trial.score_epoch));
    rows.erase(nullptr);
    Json places = Json::array(), curves(curves_.size(), Json::array());
    for (const Row* row : rows) {
      places.push_back(short_json(row->extent.progress));
      for (std::size_t m = 0; m < curves_.size(); ++m) {
        const bool is_windowed = m == 0 && config.objective.window > 1;
        curves[m].push_back(short_json(is_windowed ? row->judged : row->value(curves_[m])));
      }
    }
    entry["at"] = std::move(places);
    entry["curves"] = std::move(curves);
  }

  // Keys that would be false or empty are left out.
  [[nodiscard]] Json trial_entry(const TrialRecord& trial) const {
    const bool failed = trial.state == TrialState::failed;
    const Metrics scored = failed ? history.scores().latest_metrics(trial, trial.epochs())
                                  : scored_metrics(history, trial);
    Json metrics = Json::array(), notes = Json::array();
    for (const std::string& name : metrics_) {
      const double* value = find_named(scored, name);
      metrics.push_back(name == config.objective.metric
                            ? short_json(failed ? std::nullopt : trial.score)
                        : value ? short_json(*value)
                                : Json());
    }
    for (const std::string& name : notes_) {
      const Value* value = find_named(trial.notes, name);
      notes.push_back(!value               ? Json()
                      : as<double>(*value) ? short_json(*as<double>(*value))
                                           : Json(value_text(*value)));
    }
    Json entry{{"id", trial.id},
               {"state", state_name(trial.state)},
               {"progress", short_json(trial.progress())},
               {"seconds", short_json(trial.seconds)},
               {"end", short_json(timeline.ends[trial.id])},
               {"values", values_of(history.checkpoints().params_at(trial, trial.score_epoch))},
               {"metrics", std::move(metrics)}};
    if (!notes.empty()) entry["notes"] = std::move(notes);
    if (ranks_[trial.id] >= 0) entry["rank"] = ranks_[trial.id];
    if (!groups_.empty()) entry["group"] = place_of_group_.at(trial.group);
    if (held_back_.contains(trial.id)) entry["held_back"] = true;
    if (const std::string origin = score_origin(config.objective, trial);
        !origin.empty() && !failed)
      entry["origin"] = origin;
    if (on_front_.contains(trial.id)) entry["front"] = true;
    if (!history.ranking().feasible(trial)) entry["infeasible"] = true;
    if (config.repeats > 1) entry["configuration"] = trial.configuration;
    if (!trial.error.empty()) entry["error"] = cut_text(trial.error, 500);
    if (const CodeVersion* code = history.jobs().code_of(trial)) entry["code"] = code->text();
    if (const Checkpoint* checkpoint = trial.scored_checkpoint())
      entry["checkpoint"] = layout::checkpoint(checkpoint->file).string();
    if (!trial.gpu.empty())
      entry["gpu"] = {short_json(trial.gpu.percent()), short_json(trial.gpu.memory_mb)};
    put_curves(entry, trial, short_curve);
    return entry;
  }

  [[nodiscard]] Json trials() const {
    Json list = Json::array();
    std::vector<TrialId> shown;
    std::size_t bytes = 0;
    for (const TrialId id : candidates()) {
      if (bytes > room_for_trials / sweeps_) break;
      bytes += bytes_of(list.emplace_back(trial_entry(history[id])));
      shown.push_back(id);
    }
    // Each trial in turn gets an equal part of the room that is left, and the first few get more.
    std::size_t points = room_for_long_curves / sweeps_ / 10 / (curves_.size() + 1);
    for (std::size_t i = 0; i < shown.size(); ++i) {
      const TrialRecord& trial = history[shown[i]];
      const std::size_t rows = std::min(
          {trial.rows.size(), long_curve,
           points / (i < 10 ? std::min<std::size_t>(40, shown.size() - i) : shown.size() - i)});
      if (rows <= short_curve) continue;
      put_curves(list[i], trial, rows);
      points -= rows;
    }
    // Each log is a file to open, which is slow on a cluster's file system.
    bytes = 0;
    for (std::size_t i = 0; i < shown.size() && bytes < room_for_logs / sweeps_; ++i) {
      list[i]["log"] = end_of_log(config.directory / layout::log(shown[i]));
      bytes += std::max<std::size_t>(bytes_of(list[i]["log"]), 1000);
    }
    return list;
  }

  // The configurations of the trials shown. Their means also cover the repeats that are not shown.
  [[nodiscard]] Json configurations(const Json& rows) const {
    Json list = Json::array();
    if (config.repeats == 1) return list;
    std::unordered_map<TrialId, std::size_t> ranks;
    for (const RepeatSummary& sum : best_configurations_)
      ranks.emplace(sum.configuration, ranks.size());
    std::unordered_set<TrialId> seen;
    for (const Json& row : rows) {
      const auto id = row["configuration"].get<TrialId>();
      if (!seen.insert(id).second) continue;
      const RepeatSummary sum = summarize_repeats(history, id, config.repeats);
      Json& entry = list.emplace_back(
          Json{{"id", id},
               {"trial", row["id"]},
               {"count", sum.scored.size()},
               {"lost", sum.lost},
               {"mean", sum.scored.empty() ? Json() : short_json(sum.score.mean)},
               {"deviation", sum.scored.size() < 2 ? Json() : short_json(sum.score.deviation)}});
      if (ranks.contains(id)) entry["rank"] = ranks.at(id);
    }
    return list;
  }

  void add_lineage(Json& data) const {
    std::vector<const Copy*> all;
    for (TrialId id = 0; id < history.size(); ++id) {
      for (const int index : history[id].copies) {
        if (history.checkpoints().copies()[index]->donor != id)
          all.push_back(history.checkpoints().copies()[index].get());
      }
    }
    Json copies = Json::array(), stages = Json::array();
    const auto progress_at = [&](TrialId trial, int epoch) {
      return short_json(history[trial].extent_at(epoch).progress);
    };
    for (const std::size_t i : even_indices(all.size(), most_copies / sweeps_)) {
      const Copy& copy = *all[i];
      copies.push_back({copy.donor, progress_at(copy.donor, copy.donor_epoch), copy.trial,
                        progress_at(copy.trial, copy.epoch)});
    }
    if (const auto won = winner(history, config.repeats); won && !copies.empty()) {
      const std::vector<Stage> line = lineage(history, won->trial);
      for (const Stage& stage : line) {
        stages.push_back({{"trial", stage.trial},
                          {"from", progress_at(stage.trial, stage.first_epoch - 1)},
                          {"to", progress_at(stage.trial, stage.last_epoch)},
                          {"values", values_of(stage.params)}});
      }
    }
    data["copies"] = std::move(copies);
    data["stages"] = std::move(stages);
  }

  std::size_t sweeps_;
  std::vector<const Parameter*> params_;
  std::vector<std::string> metrics_, notes_ = history.trials().note_names();
  std::size_t omitted_metrics_ = 0;
  std::vector<int> curves_;  // The first of metrics_, as indices into Scores::metric_names().
  std::vector<double> rungs_ = comparable_progress(history, most_rungs);
  std::vector<GroupResult> groups_ = group_results(config, history);
  std::vector<std::size_t> place_of_group_;  // In groups_.
  std::unordered_set<TrialId> held_back_;    // They rank lower than their scores.
  std::vector<TrialId> best_ = history.best(history.size()), ranks_;
  std::vector<TrialId> front_ =
      config.objective.others.empty() ? std::vector<TrialId>{} : history.pareto_front();
  std::unordered_set<TrialId> on_front_{front_.begin(), front_.end()};
  std::vector<RepeatSummary> best_configurations_ = config.repeats > 1
                                                        ? best_configurations(history,
                                                                              config.repeats, 200)
                                                        : std::vector<RepeatSummary>{};
};

}  // namespace

void add_trial_data(Json& data, const TrialSources& sources, std::size_t sweeps) {
  TrialData(sources, sweeps).add_to(data);
}

}  // namespace hpsweep

#include "launcher/store/trial_list.hpp"

#include <fcntl.h>

#include "launcher/store/layout.hpp"

namespace hpsweep {
namespace {

Value table_of(const Distribution& it) {
  if (!it.choices.empty()) return {Value::Table{{"choices", {it.choices}}}};
  return {Value::Table{{"low", {it.low}},
                       {"high", {it.high}},
                       {"step", {it.step}},
                       {"integer", {it.integer}},
                       {"log", {it.log}}}};
}

Value declared_distributions(const Space& space) {
  Value::Table table;
  for (const Parameter& parameter : space) {
    if (const auto* choice = std::get_if<Choice>(&parameter.domain))
      table.push_back({parameter.name, table_of({.choices = choice->options})});
    if (const auto* it = std::get_if<Range>(&parameter.domain))
      table.push_back(
          {parameter.name, table_of({it->low, it->high, it->step, it->integer, it->log})});
  }
  return {std::move(table)};
}

// Each is a step and a value. What an Optuna objective returns takes its last report's place.
Value::List reports_of(const Objective& objective, const Scores& scores, const TrialRecord& trial) {
  Value::List reports;
  for (const Row& row : trial.rows) {
    const Metrics metrics = scores.metrics_of(row);
    const double *value = find_named(metrics, objective.metric),
                 *replaced = find_named(metrics, "reported_" + objective.metric),
                 *step = objective.returned ? find_named(metrics, "step") : nullptr;
    if (!value || (objective.returned && !step && trial.rows.size() == 1)) continue;
    reports.push_back({Value::List{{step ? *step : row.extent.progress},
                                   {objective.returned && replaced ? *replaced : *value}}});
  }
  return reports;
}

}  // namespace

void TrialList::take(const Record& record, const History& history) {
  details_.resize(history.size());
  ++revision_;
  std::visit(
      [&]<class Held>(const Held& held) {
        if constexpr (requires { TrialId{held.trial}; }) details_[held.trial].revision = revision_;
      },
      record);
  if (const auto* asked = std::get_if<Asked>(&record)) {
    details_[asked->trial].distributions[asked->name] = asked->distribution;
  } else if (const auto* started = std::get_if<Started>(&record)) {
    if (details_[started->trial].began == 0) details_[started->trial].began = started->time;
  } else if (const auto* attribute = std::get_if<Attribute>(&record)) {
    const bool is_trials = attribute->scope == "trial";
    set_named(
        is_trials ? details_[attribute->trial].attributes : study_attributes_[attribute->scope],
        attribute->key, {attribute->json});
    if (!is_trials) study_revision_ = revision_;
  }
}

Value TrialList::describe(const Config& config, const History& history,
                          const TrialRecord& trial) const {
  const Objective& objective = config.objective;
  const Details& details = details_[trial.id];
  const auto score_of = [&](const std::string& metric) {
    const double* other = find_named(trial.other_scores, metric);
    return metric == objective.metric ? trial.score.value_or(NAN) : other ? *other : NAN;
  };
  Value::List values, excess;
  for (const Goal& goal : objective.goals()) values.push_back({score_of(goal.metric)});
  for (const Threshold& rule : objective.constraints)
    excess.push_back({rule.excess(score_of(rule.metric))});
  Value::Table distributions;
  for (const auto& [name, it] : details.distributions)
    distributions.push_back({name, table_of(it)});
  // Until an Optuna objective has asked for them, the parameters are only proposals.
  const bool has_params = trial.proposed || !objective.returned;
  return {Value::Table{{"number", {std::int64_t{trial.id}}},
                       {"state", {std::string(state_name(trial.state))}},
                       {"values", {std::move(values)}},
                       {"excess", {std::move(excess)}},
                       {"params", {has_params ? trial.params : Params()}},
                       {"distributions", {std::move(distributions)}},
                       {"reports", {reports_of(objective, history.scores(), trial)}},
                       {"notes", {trial.notes}},
                       {"attributes", {details.attributes}},
                       {"began", {details.began}},
                       {"last_seen", {trial.last_seen}}}};
}

Value TrialList::describe(const Config& config, const History& history,
                          std::int64_t revision) const {
  Value::List trials;
  for (TrialId id = 0; id < history.size(); ++id) {
    if (details_[id].revision > revision) trials.push_back(describe(config, history, history[id]));
  }
  Value::Table goals, attributes;
  for (const Goal& goal : config.objective.goals()) goals.push_back({goal.metric, {goal.maximize}});
  for (const auto& [scope, table] : study_attributes_) {
    if (study_revision_ > revision) attributes.push_back({scope, {table}});
  }
  return {Value::Table{{"revision", {revision_}},
                       {"name", {config.name}},
                       {"goals", {std::move(goals)}},
                       {"distributions", declared_distributions(config.space)},
                       {"attributes", {std::move(attributes)}},
                       {"trials", {std::move(trials)}}}};
}

Value JournalFollower::trials_since(std::int64_t revision) {
  const File file(config_.directory / layout::journal, O_RDONLY);
  const std::string bytes = file.read(offset_, std::max(file.size(), offset_) - offset_);
  std::string_view rest = bytes;
  // The leader may be in the middle of a line, and NFS can show a length before its bytes.
  for (auto end = rest.find('\n'); end != rest.npos && checked_body(rest.substr(0, end));
       end = rest.find('\n')) {
    parser_.feed(rest.substr(0, end + 1));
    offset_ += end + 1;
    rest.remove_prefix(end + 1);
  }
  return list_.describe(config_, history_, revision);
}

}  // namespace hpsweep

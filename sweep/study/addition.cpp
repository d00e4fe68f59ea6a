#include "sweep/study/addition.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/history/spaces.hpp"
#include "sweep/policy/search/points.hpp"
#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {
namespace {

// A choice goes by how the tables spell it, so that "64" the text is not taken for the number.
Value value_in(const std::string& text, const Parameter* parameter) {
  if (const auto option = parameter ? spelt_option(*parameter, text) : std::nullopt) return *option;
  if (const auto integer = parse_number<std::int64_t>(text)) return {*integer};
  if (const auto number = parse_number<double>(text)) return {*number};
  Document document("", "hpsweep add");
  document.override_with("params.value=" + text);
  return *document.find({"params", "value"});
}

Params read_point(const Space& space, const std::vector<std::string>& assignments) {
  Value::Table given;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    std::string name(trim(assignment.substr(0, equals)));
    if (equals == assignment.npos || name.empty()) {
      reject("cannot add {}; write NAME=VALUE without spaces, as in lr=0.01, or pass --trials N",
             first_line(assignment, 60));
    }
    const auto named = [&] { return std::ranges::find(space, name, &Parameter::name); };
    // As --set and trials.csv spell it.
    if (named() == space.end() && (name.starts_with("params.") || name.starts_with("params_")))
      name.erase(0, std::string_view("params.").size());
    given.push_back({name, value_in(std::string(trim(assignment.substr(equals + 1))),
                                    named() == space.end() ? nullptr : &*named())});
  }
  Params point;
  try {
    point = checked_point(given, space, "cannot add the point");
  } catch (const Error& error) {
    const bool names_config = std::string_view(error.what()).find("[params]") != std::string::npos;
    reject("{}{}", error.what(),
           names_config ? ". A change of [params] needs a run with --accept-changes first" : "");
  }
  const Params whole = completed_point(point, space, Random(0));
  for (const auto& [name, value] : given) {
    if (find_named(whole, name)) continue;
    reject("cannot add the point: a trial with its other values has no {}; leave it out", name);
  }
  return point;
}

// How many of the wanted trials a grid or a list has points for.
std::int64_t points_left(const Config& config, const History& history, std::int64_t wanted) {
  const auto searcher = config.make_searcher();
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    if (trial.earlier_repeat >= 0) continue;
    searcher->observe({.id = trial.configuration,
                       .params = trial.params,
                       .added = trial.added,
                       .inherited = trial.inherited});
  }
  const std::int64_t first = std::max<std::int64_t>(
      history.trials().configurations(),
      configuration_budget(config, history) - std::ssize(history.changes().queued_points()));
  std::int64_t left = 0;
  while (left < wanted && searcher->suggest(static_cast<TrialId>(first + left))) ++left;
  return left;
}

}  // namespace

// As the policy has judged the reports when they came, each by the window that ends with it.
std::optional<TrialId> trial_that_met_goal(const Config& config, const History& history) {
  const auto meets = [&](const Metrics& metrics) {
    return std::ranges::any_of(config.sweep_rules,
                               [&](const Threshold& rule) { return rule.met_by(metrics); });
  };
  for (TrialId id = 0; id < history.size() && !config.sweep_rules.empty(); ++id) {
    if (meets(history[id].result)) return id;
    TrialRecord so_far;
    for (const Row& row : history[id].rows) {
      const Metrics metrics = history.scores().metrics_of(row);
      if (meets(history.ranking().settled(so_far, metrics))) return id;
      for (const auto& [name, value] : metrics) {
        const auto sum = std::ranges::find(so_far.sums, name, &MetricSum::metric);
        (sum != so_far.sums.end() ? *sum : so_far.sums.emplace_back(MetricSum{name}))
            .add(value, config.objective.window);
      }
    }
  }
  return std::nullopt;
}

Added plan_addition(const Config& config, const History& history,
                    const std::vector<std::string>& assignments, std::int64_t trials) {
  if (config.scheduler.replays) reject("this is a replay; add to the sweep that it came from");
  if (!config.searches()) {
    reject(
        "the sweep searches no parameter, so it has no other point; give one a range under "
        "[params], and run it with --accept-changes");
  }
  if (const auto trial = trial_that_met_goal(config, history)) {
    reject("trial {} has met stop.sweep, so no further trial runs; resume without that rule first",
           *trial);
  }
  if (config.is_open_ended() && assignments.empty()) {
    reject("the sweep has no sweep.trials to add to; for more trials, raise {}{}",
           config.budget ? "sweep.budget" : "stop.after",
           config.patience ? " or stop.patience" : "");
  }
  if (!config.is_open_ended() &&
      (configuration_budget(config, history) + trials) * config.repeats > most_trials)
    reject("that takes the sweep past the limit of 10 million trials; add fewer");
  if (!assignments.empty())
    return {.trials = 1, .point = read_point(space_in_force(config, history), assignments)};
  if (!config.search.is_finite()) return {.trials = trials};
  const std::int64_t left = points_left(config, history, trials);
  if (left > 0) return {.trials = left};
  reject(
      "the sweep covers every point of the {} already; add a point as NAME=VALUE, or change the "
      "config and run it with --accept-changes",
      config.search.name);
}

}  // namespace hpsweep

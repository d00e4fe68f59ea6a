#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/history/spaces.hpp"
#include "sweep/policy/search/points.hpp"
#include "sweep/study/changes.hpp"
#include "sweep/study/configure.hpp"
#include "sweep/study/study.hpp"

// How a sweep changes after its start: by its config, by hpsweep add, and by what its trials ask.
namespace hpsweep {

// It compares with the config of the last change, and not of the last launch, since the journal may
// have been cut between a launch and its change.
void Study::accept_changes() {
  const std::string &accepted = history_.accepted_config(), &now = history_.last_launch()->config;
  if (accepted == now || accepted.empty() || now.empty()) return;
  const auto change = plan_change(read_stored_config(accepted), config_, history_, !goal_met_by_);
  if (!change) return;
  emit(*change);
  std::ranges::move(change_notes(*change, config_, history_), std::back_inserter(news_));
}

// A change comes at the start of a launch, so the search service has been told nothing yet.
void Study::tell_searcher_again() {
  search_ = {};
  for (TrialId trial = 0; trial < history_.size(); ++trial) {
    if (history_[trial].earlier_repeat >= 0) continue;
    const bool awaits_promotion = history_[trial].parked() && !config_.scheduler.changes_params;
    awaits_promotion ? tell_searcher_as_if_stopped(trial) : tell_searcher(trial);
  }
}

void Study::add(Added added) {
  if (history_.has_taken(added.request)) return;
  news_.push_back(added.point ? "added the point " + first_line(to_toml({*added.point}), 300)
                              : "added " + count_of(added.trials, "trial"));
  emit(std::move(added));
}

Params Study::take_point() {
  const TrialId configuration = history_.configurations();
  if (history_.queued_points().empty()) return search_.take(configuration);
  search_.pass(configuration);
  const Space space = space_in_force(config_, history_);
  return space.with_derived(
      completed_point(history_.queued_points().front(), space,
                      Random(config_.seed).fork("added").fork(configuration)));
}

void Study::asked(Asked record) {
  const TrialRecord& trial = history_[record.trial];
  const Value* earlier = trial.proposed ? find_named(trial.params, record.name) : nullptr;
  if (earlier && *earlier == record.value) return;  // In an earlier run.
  const bool was_full = history_.asked().parameters().size() == AskedSpace::most_parameters;
  emit(std::move(record));
  if (was_full || history_.asked().parameters().size() < AskedSpace::most_parameters) return;
  news_.emplace_back(
      "the objective has reached the limit of 1,000 parameters, so further ones are drawn at "
      "random; use the same names in every trial");
}

std::optional<SearchRequest> Study::take_search_request() {
  auto request = search_.take_request();
  const int version = history_.asked().version();
  if (request && config_.space_grows && std::exchange(sent_space_, version) != version)
    request->space = space_in_force(config_, history_);
  return request;
}

// A trial keeps the parameters that it began with for as long as its code can do without the new
// ones. A failure before the first report of a run suggests that the code cannot.
bool Study::supply_new_params(TrialId trial) {
  const TrialRecord& record = history_[trial];
  const auto run = runs_.find(trial);
  const bool is_replay = !config_.original_trials.empty();
  if ((!record.inherited && !is_replay) || config_.objective.returned || run == runs_.end() ||
      run->second.reported)
    return false;
  Params all = record.params, supplied;
  for (const Parameter& parameter : config_.space) {
    if (find_named(all, parameter.name) || !parameter.active(all)) continue;
    if (is_replay && !parameter.guess) continue;  // A condition left it out.
    all.push_back({parameter.name, likeliest_value(parameter)});
  }
  std::vector<std::string> names;
  for (Value::Entry& entry : config_.space.with_derived(std::move(all))) {
    if (find_named(record.params, entry.name)) continue;
    names.push_back(entry.name);
    supplied.push_back(std::move(entry));
  }
  if (supplied.empty()) return false;
  const int epoch = record.checkpoints.empty() ? 1 : record.checkpoints.back().epoch + 1;
  news_.push_back(fmt::format("trial {} began without {}, and now gets {}", trial, join(names),
                              first_line(to_toml({supplied}), 300)));
  emit(Supplied{trial, std::move(supplied)});
  add_notes(trial, {{"new_params", {fmt::format("{} from epoch {}", join(names), epoch)}}});
  return true;
}

}  // namespace hpsweep

#include "sweep/study/cleaning.hpp"

#include <algorithm>
#include <set>

#include "core/base/text.hpp"
#include "sweep/history/repeats.hpp"

namespace hpsweep {
namespace {

// The winners of the groups come first, then the Pareto front, and then the others by their rank.
// A trial may be listed twice.
std::vector<TrialId> in_order_of_keeping(const Config& config, const History& history) {
  std::vector<TrialId> order;
  if (const auto won = winner(history, config.repeats)) order.push_back(won->trial);
  for (const GroupResult& group : group_results(config, history)) {
    if (group.winner) order.push_back(group.winner->trial);
  }
  const auto append = [&](const std::vector<TrialId>& more) {
    order.insert(order.end(), more.begin(), more.end());
  };
  if (!has_no_repeats(history, config.repeats)) {
    for (const RepeatSummary& sum : best_configurations(history, config.repeats, history.size()))
      append(sum.scored);
  }
  if (!config.objective.others.empty()) append(history.pareto_front());
  append(history.best(history.size()));
  // Where no trial is feasible, the user has nothing but the others.
  for (TrialId id = 0; id < history.size(); ++id) {
    if (!history[id].checkpoints.empty() && history[id].state != TrialState::failed)
      order.push_back(id);
  }
  return order;
}

std::vector<TrialId> best_to_keep(const Config& config, const History& history,
                                  std::optional<std::int64_t> keep) {
  std::vector<TrialId> best;
  std::vector<bool> is_seen(history.size());
  std::vector<std::int64_t> taken(history.groups().size());
  for (const TrialId id : in_order_of_keeping(config, history)) {
    if (is_seen[id] || !history[id].ended()) continue;
    // A configuration's repeats can only train on together, so they take one place.
    const auto repeats = history.trials().trials_of(history[id].configuration);
    // By default no trial loses the weights that checkpoint.keep has left it.
    const bool has_place = !keep && std::ranges::any_of(repeats, [&](TrialId repeat) {
      return !history[repeat].checkpoints.empty();
    });
    const bool stays = taken[history[id].group]++ < keep.value_or(config.keep) || has_place;
    for (const TrialId repeat : repeats) {
      is_seen[repeat] = true;
      if (stays && history[repeat].ended()) best.push_back(repeat);
    }
  }
  return best;
}

// Its rank is not known yet, if its repeats go on or its metric's name may only be misspelt.
bool is_undecided(const History& history, const TrialRecord& trial) {
  const auto repeats = history.trials().trials_of(trial.configuration);
  return trial.lacks_metric ||
         !std::ranges::all_of(repeats, [&](TrialId id) { return history[id].ended(); });
}

// Under PBT a trial may hold a checkpoint that lies in another's directory.
std::set<TrialId> folders_with_checkpoints(const History& history) {
  std::set<TrialId> folders;
  for (TrialId id = 0; id < history.size(); ++id) {
    for (const Checkpoint& checkpoint : history[id].checkpoints) {
      if (checkpoint.is_users())
        folders.insert(parse_number<TrialId>(split(checkpoint.file, '/').at(1)).value());
    }
  }
  return folders;
}

}  // namespace

CleaningPlan plan_cleaning(const Config& config, History history, std::optional<std::int64_t> keep,
                           bool runs) {
  CleaningPlan plan{.best = best_to_keep(config, history, keep)};
  const std::set<TrialId> best(plan.best.begin(), plan.best.end());
  for (TrialId id = 0; id < history.size(); ++id) {
    if (best.contains(id)) continue;
    const bool has_failed = history[id].state == TrialState::failed;
    if (is_undecided(history, history[id]) || (has_failed && !keep && config.keep >= most_trials)) {
      ++plan.unended;
      continue;
    }
    // A running sweep tries a failed trial again if its node turns out to be at fault.
    if (runs && (!history[id].checkpoints.empty() || has_failed)) {
      ++plan.deferred;
      continue;
    }
    plan.folders.push_back(id);
    if (has_failed && !history[id].checkpoints.empty()) ++plan.set_back;
    while (!history[id].checkpoints.empty()) {
      const Checkpoint& held = history[id].checkpoints.back();
      plan.records.push_back(history.checkpoints().is_shared(held.file)
                                 ? Record(Dropped{id, held.file})
                                 : Record(Released{id, held.file, held.crc}));
      history.apply(plan.records.back());
    }
  }
  const std::set<TrialId> in_use = folders_with_checkpoints(history);
  std::erase_if(plan.folders, [&](TrialId id) { return in_use.contains(id); });
  return plan;
}

}  // namespace hpsweep

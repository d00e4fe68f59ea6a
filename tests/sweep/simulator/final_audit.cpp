#include "tests/sweep/simulator/final_audit.hpp"

#include <algorithm>
#include <cmath>

#include "sweep/history/repeats.hpp"
#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {
namespace {

// A trial that could be the best. Less is better.
struct Candidate {
  double loss = 0, size = 0;  // The size is 0 unless it is a second metric.
  TrialId trial = 0;
  bool is_feasible = true;

  auto operator<=>(const Candidate&) const = default;
  [[nodiscard]] bool dominates(const Candidate& other) const {
    return loss <= other.loss && size <= other.size && (loss < other.loss || size < other.size);
  }
};

double loss_at(const Objective& objective, const Account& trial, int epoch) {
  return objective.loss(*find_named(trial.epochs[epoch - 1].metrics, "loss"));
}

int scored_epoch(const Objective& objective, const Account& trial) {
  int scored = trial.rows;
  for (int epoch = trial.rows - 1; objective.best_epoch && epoch > 0; --epoch) {
    if (loss_at(objective, trial, epoch) <= loss_at(objective, trial, scored)) scored = epoch;
  }
  return scored;
}

// Each rank reports its position. A row lacks a late rank's only if its run has ended early.
void audit_means(World& world, const History& history, TrialId id) {
  const Account& trial = world.auditor.accounts().at(id);
  for (const Row& row : history[id].rows) {
    const Account::Epoch& epoch = trial.epochs.at(row.epoch - 1);
    const double mean = world.scenario.mean_position(trial.ranks.at(epoch.run - 1));
    if (*find_named(epoch.metrics, "position") == mean) continue;
    require(world.mischief.late_peers.contains({id, epoch.run}), "a row is not the ranks' mean",
            id);
    if (epoch.run != trial.runs() || trial.state != TrialState::completed) continue;
    const Metrics stored = history.scores().metrics_of(row);
    if (*find_named(stored, "position") == mean) world.tally.count(Incident::late_row_corrected);
    require(*find_named(stored, "position") == mean || world.mischief.may_lose_epochs ||
                world.scenario.jobs > 0,
            "a late rank's report was lost", id);
  }
}

void audit_ranks(const Account& trial, const TrialRecord& record) {
  require(record.ranks == (trial.ranks.empty() ? 0 : trial.ranks.back()),
          "the history has other ranks", record.id);
  if (trial.state != TrialState::completed) return;
  std::vector<Resize> resizes;
  for (int epoch = 1; epoch < trial.rows; ++epoch) {
    const int from = trial.ranks.at(trial.epochs[epoch - 1].run - 1);
    const int to = trial.ranks.at(trial.epochs[epoch].run - 1);
    if (from != to) resizes.push_back({epoch, from, to});
  }
  std::vector<Resize> told = record.resizes;
  // A last run may have trained no epoch.
  std::erase_if(told, [&](const Resize& resize) { return resize.epoch >= trial.rows; });
  require(told == resizes, "a change of ranks was lost or made up", record.id);
}

// Checks every score on the way. The best comes first.
std::vector<Candidate> rank_trials(World& world, const History& history) {
  const Objective& objective = world.config.objective;
  std::vector<Candidate> candidates;
  for (TrialId id = 0; id < history.size(); ++id) {
    const Account& trial = world.auditor.accounts().at(id);
    require(history[id].state == trial.state, "the history has another state", id);
    audit_ranks(trial, history[id]);
    if (trial.state == TrialState::failed) continue;
    require(history[id].score.has_value() == (trial.rows > 0 && !trial.skipped),
            "a score was lost or made up", id);
    if (!history[id].score) continue;
    audit_means(world, history, id);
    const int epoch = scored_epoch(objective, trial);
    const double loss = loss_at(objective, trial, epoch);
    require(history[id].score_epoch == epoch && objective.loss(*history[id].score) == loss,
            "a score does not follow from the reports", id);
    const Metrics& metrics = trial.epochs[epoch - 1].metrics;
    const bool is_feasible = std::ranges::all_of(
        objective.constraints, [&](const Threshold& bound) { return bound.met_by(metrics); });
    if (!is_feasible) world.tally.count(Incident::constraint_broken);
    if (is_feasible && std::isfinite(loss))
      candidates.push_back({loss, objective.others.empty() ? 0 : *find_named(metrics, "size"), id});
  }
  std::ranges::sort(candidates);
  return candidates;
}

// The other trial at the epoch at which `trial` was cut short, if it was, and if the other got
// there.
std::optional<Candidate> at_end_of(const World& world, TrialId trial, TrialId other) {
  const Objective& objective = world.config.objective;
  const Account &own = world.auditor.accounts()[trial], &theirs = world.auditor.accounts()[other];
  const bool was_stopped = own.state == TrialState::stopped && own.verdict() != Verdict::complete;
  if ((!was_stopped && !own.is_at_old_limit) || objective.best_epoch ||
      world.config.seeds_by_repeat || other == trial || theirs.rows < own.rows)
    return std::nullopt;
  const double size = *find_named(theirs.epochs[own.rows - 1].metrics, "size");
  const bool is_feasible =
      objective.constraints.empty() || objective.constraints[0].met_by({{"size", size}});
  return Candidate{loss_at(objective, theirs, own.rows), objective.others.empty() ? 0 : size, other,
                   is_feasible};
}

// They are in the order of their scores, but for those that were beaten where they were cut short.
void audit_order(World& world, const History& history, std::vector<Candidate> ranked,
                 std::vector<TrialId> best) {
  require(best.size() == ranked.size(), "the ranking has other trials");
  const auto place = [&](TrialId id) { return std::ranges::find(best, id) - best.begin(); };
  std::set<TrialId> moved;
  for (const Candidate& own : ranked) {
    if (history[own.trial].repeat) moved.insert(own.trial);
    for (const Candidate& other : ranked) {
      const auto then = at_end_of(world, own.trial, other.trial);
      if (!then || !(then->loss < own.loss || (then->is_feasible && then->dominates(own))))
        continue;
      require(place(other.trial) < place(own.trial), "a stopped trial outranks one that beat it",
              own.trial);
      if (own < other) world.tally.count(Incident::stopped_trial_demoted);
      moved.insert(own.trial);
    }
  }
  std::erase_if(best, [&](TrialId id) { return moved.contains(id); });
  std::erase_if(ranked, [&](const Candidate& it) { return moved.contains(it.trial); });
  require(std::ranges::equal(best, ranked, {}, {}, &Candidate::trial),
          "the trials are ranked in another order");
}

std::set<TrialId> front_of(const World& world, std::vector<Candidate> ranked) {
  std::erase_if(ranked, [&, all = ranked](const Candidate& own) {
    return std::ranges::any_of(all, [&](const Candidate& other) {
      const auto then = at_end_of(world, own.trial, other.trial);
      return then && then->is_feasible && then->dominates(own);
    });
  });
  std::set<TrialId> front;
  for (const Candidate& candidate : ranked) {
    const auto dominates = [&](const Candidate& other) { return other.dominates(candidate); };
    if (std::ranges::none_of(ranked, dominates)) front.insert(candidate.trial);
  }
  return front;
}

void audit_files(const World& world) {
  const Config& config = world.config;
  std::set<std::string> held;
  std::map<int, std::int64_t> holders;  // By group.
  for (TrialId id = 0; const Account& trial : world.auditor.accounts()) {
    // A failed trial keeps all that its code may read again. Of the others it keeps its latest, its
    // best, the last before a NaN, and under PBT the one before a copy, which a retry may give up.
    const bool has_failed = trial.state == TrialState::failed;
    const auto rereadable = std::ranges::count_if(trial.checkpoints, &Checkpoint::may_be_reread);
    const auto most =
        trial.skipped ? 0
        : has_failed
            ? rereadable + 3 + std::ranges::any_of(trial.checkpoints, &Checkpoint::borrowed)
        : rereadable > 0 && !config.objective.best_epoch ? 2
                                                         : 1;
    require(std::ssize(trial.checkpoints) <= most, "a trial kept too many checkpoints", id);
    for (const Checkpoint& checkpoint : trial.checkpoints) {
      const State* state = world.disk.find(checkpoint.file, 0);
      require(state != nullptr, "a checkpoint that is needed is gone", id);
      require(checkpoint.borrowed ||
                  state->origin ==
                      Origin{id, trial.epochs.at(checkpoint.epoch - 1).run, checkpoint.epoch},
              "a checkpoint has other weights than those that its epoch reported on", id);
      held.insert(checkpoint.file);
    }
    if (!trial.checkpoints.empty() && !has_failed) ++holders[trial.group];
    ++id;
  }
  for (const std::string& file : world.disk.names())
    require(held.contains(file), "a checkpoint has leaked");
  // hpsweep cannot know of a file that the trial saved and never got to report.
  for (const std::string& file : world.disk.names(true)) {
    require(held.contains(file) || !world.auditor.was_journalled(file),
            "a checkpoint of the trial's own has leaked");
  }
  // A goal leaves configurations without all their repeats.
  require(std::ranges::all_of(holders, [&](const auto& it) { return it.second <= config.keep; }) ||
              config.keep_front || (config.repeats > 1 && world.auditor.goal_met()),
          "more trials kept their checkpoints than checkpoint.keep");
}

// A late epoch or a slow save may go past the budget, but nothing starts then.
void audit_budget(const World& world, const History& history) {
  const Scenario& scenario = world.scenario;
  const auto& budget = world.config.budget;
  const double delays =
      scenario.straggling + scenario.hanging + scenario.slow_disk + scenario.delayed;
  if (!budget || delays > 0 || scenario.jobs > 0 ||
      std::ranges::count(scenario.fates, Fate::rank_frozen) > 0)
    return;
  require(history.jobs().used().time <= budget->seconds + 3, "the budget was overspent");
}

std::vector<TrialId> owed_weights(const World& world, const History& history,
                                  std::vector<TrialId> best, const std::vector<TrialId>& front) {
  const Config& config = world.config;
  // Other code saves before the verdict or not at all, so it cannot always keep its last weights.
  const Code code = world.scenario.code;
  if (config.keep == 0 || (code != Code::epochs && code != Code::saves_on_request)) return {};
  if (config.repeats > 1) {
    // A repeat that is retried can spoil the best mean after the runner-up has lost its weights.
    if (world.auditor.goal_met() || world.auditor.any_reopened()) return {};
    auto won = winner(history, config.repeats);
    for (const GroupResult& group : group_results(config, history)) {
      if (!best.empty() && std::ranges::count(group.trials, best.front()) > 0) won = group.winner;
    }
    return won ? std::vector{won->trial} : std::vector<TrialId>{};
  }
  if (config.keep_front) return front;
  best.resize(
      std::min<std::size_t>(best.size(), config.objective.others.empty() ? config.keep : 1));
  return best;
}

void audit_group(World& world, const History& history, int group, std::vector<Candidate> ranked) {
  const std::vector<Account>& accounts = world.auditor.accounts();
  const auto is_outside = [&](TrialId id) { return accounts[id].group != group; };
  std::erase_if(ranked, [&](const Candidate& it) { return is_outside(it.trial); });
  std::vector<TrialId> best = history.best(accounts.size()), front;
  std::erase_if(best, is_outside);
  audit_order(world, history, ranked, best);
  if (!world.config.objective.others.empty()) {
    front = history.pareto_front();
    std::erase_if(front, is_outside);
    require(std::set(front.begin(), front.end()) == front_of(world, ranked),
            "the Pareto front has other trials");
    if (front.size() > 1) world.tally.count(Incident::wide_front);
  }
  for (const TrialId id : owed_weights(world, history, best, front)) {
    require(
        accounts[id].ended_unsaved || accounts[id].predates_edit || history[id].scored_checkpoint(),
        "one of the best trials has no weights", id);
  }
}

}  // namespace

void audit_the_end(World& world, const History& history) {
  const std::vector<Account>& accounts = world.auditor.accounts();
  require(!world.auditor.work_waits(), "work was left");
  require(std::ranges::all_of(accounts, &Account::ended), "a trial never ended");
  require(world.auditor.goal_met() || world.untaken_requests().empty(), "a request was lost");
  audit_files(world);
  audit_budget(world, history);

  const std::vector<Candidate> ranked = rank_trials(world, history);
  std::set<int> groups;
  for (const Account& trial : accounts) groups.insert(trial.group);
  for (const int group : groups) audit_group(world, history, group, ranked);
}

}  // namespace hpsweep::simulator

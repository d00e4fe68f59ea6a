#include "tests/sweep/simulator/auditor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sweep/history/repeats.hpp"

namespace hpsweep::simulator {

void require(bool holds, const char* claim, std::int64_t number) {
  if (!holds) throw std::logic_error(number < 0 ? claim : fmt::format("{} ({})", claim, number));
}

void Auditor::see(const Record& record) {
  std::visit([this](const auto& held) { on(held); }, record);
}

bool Auditor::work_waits() const {
  // Under PBT a parked trial waits only for a slot.
  const bool any_waits = std::ranges::any_of(waiting_, [&](TrialId id) {
    return !trials_[id].parked() || (config_.scheduler.changes_params && !goal_met_);
  });
  return any_waits || (!goal_met_ && std::ssize(trials_) < config_.all_trials());
}

std::optional<Checkpoint> Auditor::latest_checkpoint(TrialId id) const {
  const auto& held = trials_.at(id).checkpoints;
  return held.empty() ? std::nullopt : std::optional(held.back());
}

void Auditor::check_the_end(const History& history, const std::set<std::string>& files) const {
  require(!work_waits(), "work was left");
  std::set<std::string> held;
  std::int64_t holders = 0;
  for (TrialId id = 0; id < std::ssize(trials_); ++id) {
    const Trial& trial = trials_[id];
    require(trial.ended(), "a trial never ended", id);
    // For a retry, a failed trial keeps its latest checkpoint beside its best. Under PBT it may
    // also keep the one before a copy, since the retry may give that copy up.
    const std::size_t most_if_failed = config_.scheduler.changes_params ? 3 : 2;
    require(trial.checkpoints.size() <= (trial.state == TrialState::failed ? most_if_failed : 1),
            "a trial kept too many checkpoints", id);
    for (const Checkpoint& checkpoint : trial.checkpoints) held.insert(checkpoint.file);
    if (!trial.checkpoints.empty() && !(trial.pinned && trial.state == TrialState::failed))
      ++holders;
  }
  require(std::ranges::includes(files, held), "a checkpoint that is needed is gone");
  require(files == held, "a checkpoint has leaked");
  // A goal leaves configurations without all their repeats.
  if (config_.repeats > 1 && goal_met_) return;
  require(holders <= config_.keep, "more trials kept their checkpoints than checkpoint.keep");

  // Other code saves before the verdict or not at all, so it cannot always keep its last weights.
  if (code_ != Code::epochs && code_ != Code::saves_on_request) return;
  // A repeat that is retried can spoil the best mean after the runner-up has lost its weights.
  if (config_.repeats > 1 && any_reopened_) return;
  std::vector<TrialId> best = history.best(config_.repeats == 1 ? config_.keep : 0);
  if (const auto won = winner(history, config_.repeats); won && config_.keep > 0)
    best.push_back(won->trial);
  for (const TrialId id : best) {
    require(trials_[id].may_lack_weights || history[id].scored_checkpoint(),
            "one of the best trials has no weights", id);
  }
}

void Auditor::set_state(TrialId id, TrialState state) {
  trials_.at(id).state = state;
  waiting_.erase(id);
  if (state == TrialState::paused) waiting_.insert(id);
}

void Auditor::on(const Launched& /*record*/) {
  lost_epochs_excused_ = false;
  jobs_.clear();
  for (TrialId id = 0; id < std::ssize(trials_); ++id) {
    if (!trials_[id].ended()) set_state(id, TrialState::paused);
  }
}

void Auditor::on(const Joined& record) {
  for (int slot = record.first_slot; slot < record.first_slot + record.slots; ++slot)
    require(jobs_.emplace(slot, record.name).second, "two jobs have one slot", slot);
}

void Auditor::on(const Left& record) {
  std::erase_if(jobs_, [&](const auto& slot) { return slot.second == record.name; });
  for (TrialId id = 0; id < std::ssize(trials_); ++id) {
    if (trials_[id].state != TrialState::running || trials_[id].job != record.name) continue;
    require(record.state == "dead", "a job left with a trial running", id);
    set_state(id, TrialState::paused);
  }
}

void Auditor::on(const Adopted& record) {
  const Trial& trial = trials_.at(record.trial);
  require(!trial.ended() && trial.job == jobs_.at(record.slot), "adopted by another job",
          record.trial);
  set_state(record.trial, TrialState::running);
}

void Auditor::on(const Created& record) {
  require(record.trial == std::ssize(trials_) && record.trial < config_.all_trials() && !goal_met_,
          "a trial too many", record.trial);
  trials_.emplace_back();
  waiting_.insert(record.trial);
}

void Auditor::on(const Promoted& record) {
  require(trials_.at(record.trial).parked(), "promoted without a checkpoint", record.trial);
  trials_[record.trial].verdicts.back() = Verdict::proceed;
}

void Auditor::on(const Copied& record) {
  Checkpoint checkpoint = latest_checkpoint(record.donor).value();
  Trial& trial = trials_.at(record.trial);
  std::erase_if(trial.checkpoints,
                [&](const Checkpoint& held) { return held.file == checkpoint.file; });
  checkpoint.epoch = static_cast<int>(trial.verdicts.size());
  checkpoint.borrowed = true;
  trial.checkpoints.push_back(checkpoint);
}

void Auditor::on(const Started& record) {
  Trial& trial = trials_.at(record.trial);
  require(!trial.parked(), "went on without a promotion", record.trial);
  require(waiting_.contains(record.trial), "started while running or ended", record.trial);
  set_state(record.trial, TrialState::running);
  ++trial.runs;
  trial.job = jobs_.at(record.slot);
  trial.reported = 0;
  trial.misfit = trial.pinned = false;
}

void Auditor::check_credit(TrialId trial, const Metrics& metrics) const {
  require(trials_.at(trial).state == TrialState::running &&
              *find_named(metrics, "by") == 1000.0 * trial + trials_[trial].runs,
          "a report was credited to another run", trial);
}

void Auditor::on(const Amended& record) { check_credit(record.trial, record.metrics); }

// This scheduler is never resumed, so it shows whether the study's was rebuilt as it had been.
void Auditor::on(const Reported& record) {
  check_credit(record.trial, record.metrics);
  Trial& trial = trials_[record.trial];
  trial.reported = record.epoch;
  require(config_.scheduler.changes_params || *find_named(record.metrics, "age") == record.epoch,
          "an epoch was trained from the weights of another", record.trial);
  const bool any_verdict = goal_met_ || trial.asked_to_stop;
  for (const Threshold& rule : config_.sweep_rules) goal_met_ |= rule.met_by(record.metrics);
  if (record.epoch <= std::ssize(trial.verdicts)) {
    const Verdict first = trial.verdicts[record.epoch - 1];
    require(any_verdict || record.verdict == first || first == Verdict::pause,
            "an epoch done again got another verdict", record.trial);
    return;
  }
  require(record.epoch == std::ssize(trial.verdicts) + 1, "an epoch was left out", record.trial);
  const double loss = config_.objective.loss(*find_named(record.metrics, "loss"));
  const bool pause_is_owed = !trial.verdicts.empty() && trial.verdicts.back() == Verdict::pause;
  const Verdict due = record.epoch == config_.epochs ? Verdict::complete
                      : pause_is_owed                ? Verdict::pause
                      : goal_met_ ? Verdict::stop
                                  : scheduler_->judge(record.trial, record.epoch, loss);
  require(any_verdict || record.verdict == due, "a verdict that is not the scheduler's",
          record.trial);
  scheduler_->observe(record.trial, record.epoch, loss);
  trial.verdicts.push_back(record.verdict);
}

void Auditor::on(const Concluded& record) {
  Trial& trial = trials_.at(record.trial);
  trial.verdicts.at(record.epoch - 1) = record.verdict;
}

void Auditor::on(const Saved& record) {
  saved_.insert(record.checkpoint.file);
  auto& held = trials_.at(record.trial).checkpoints;
  // A report that the last leader journalled and never answered comes again, with its checkpoint.
  std::erase_if(held, [&](const Checkpoint& it) { return it.file == record.checkpoint.file; });
  const bool copy_awaits = trials_[record.trial].parked() && held.back().borrowed;
  held.insert(held.end() - (copy_awaits ? 1 : 0), record.checkpoint);
  require(held.size() <= 4, "checkpoints pile up", record.trial);
}

void Auditor::on(const Released& record) {
  on(Dropped{record.trial, record.file});
  for (std::size_t other = 0; config_.scheduler.changes_params && other < trials_.size(); ++other) {
    require(std::ranges::count(trials_[other].checkpoints, record.file, &Checkpoint::file) == 0,
            "removed a checkpoint that another trial needs", record.trial);
  }
}

void Auditor::on(const Dropped& record) {
  Trial& trial = trials_.at(record.trial);
  require(std::ranges::count(trial.checkpoints, record.file, &Checkpoint::file) == 1,
          "released what it did not hold", record.trial);
  // It leaves its loop, or goes back for the weights of its best epoch.
  const bool declines_copy = (trial.state == TrialState::running || config_.objective.best_epoch) &&
                             trial.parked() && trial.checkpoints.back().borrowed;
  const bool may_go_on = !trial.ended() || (trial.misfit && trial.state == TrialState::failed);
  require(!may_go_on || declines_copy || damaged_.contains(record.file) ||
              trial.checkpoints.back().file != record.file,
          "an unfinished trial lost its latest checkpoint", record.trial);
  std::erase_if(trial.checkpoints,
                [&](const Checkpoint& held) { return held.file == record.file; });
}

void Auditor::on(const Ended& record) {
  Trial& trial = trials_.at(record.trial);
  require(!trial.ended(), "a trial ended twice", record.trial);
  const bool was_faulty = trial.faulty_run == trial.runs;
  if (!record.error.empty()) {
    require(was_faulty || (config_.trial.timeout && record.error.starts_with("timed out")),
            "a trial failed that had done nothing wrong", record.trial);
  } else if (record.state == TrialState::paused) {
    const int saved = trial.checkpoints.empty() ? 0 : trial.checkpoints.back().epoch;
    require(trial.reported <= saved || lost_epochs_excused_ || was_faulty ||
                excused_jobs_.contains(trial.job),
            "a pause threw finished epochs away", record.trial);
  }
  // A trial that is stopped is not first made to train again up to where it was.
  trial.may_lack_weights = trial.asked_to_stop || (goal_met_ && trial.state == TrialState::paused);
  set_state(record.trial, record.state);
}

void Auditor::on(const Reopened& record) {
  require(trials_.at(record.trial).state == TrialState::failed, "reopened unfailed", record.trial);
  any_reopened_ = true;
  set_state(record.trial, TrialState::paused);
}

}  // namespace hpsweep::simulator

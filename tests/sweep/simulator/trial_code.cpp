#include "tests/sweep/simulator/trial_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "tests/sweep/simulator/job_ranks.hpp"
#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {

TrialCode::TrialCode(JobRanks& job, Rank& rank) : job_(job), world_(job.world), rank_(rank) {}

const Assignment& TrialCode::run() const { return rank_.machine().assignment(); }

// A job that was frozen may still be at a run that the sweep has given up.
bool TrialCode::is_latest_run() const {
  return world_.auditor.accounts().at(run().trial).runs() == run().run;
}

// A trial's losses, and where it leaves its loop or runs out of memory, are the same in each run.
Random TrialCode::nature() const { return Random(run().seed).fork(epoch_); }

bool TrialCode::by_nature(std::string_view what, double chance) const {
  return chance > 0 && nature().fork(what).uniform() < chance;
}

std::string TrialCode::user_checkpoint_name() const {
  const char* only_for_resuming = world_.scenario.seed % 3 == 0 ? "hpsweep-" : "";
  return fmt::format("trials/{}/{}{}-{}", run().trial, only_for_resuming, run().run, epoch_);
}

Checkpoint TrialCode::checkpoint(int epoch, std::string file) const {
  const bool binds = rank_.size() > 1 && Random(world_.scenario.seed).fork(run().trial).uniform() <
                                             world_.scenario.binding;
  return {
      .epoch = epoch, .file = std::move(file), .ranks = rank_.size(), .needs_same_ranks = binds};
}

bool TrialCode::reports(int position) const {
  return world_.scenario.reports(position, rank_.size());
}

void TrialCode::note_fault() { world_.mischief.faults.emplace(run().trial, run().run); }

void TrialCode::fail(const std::string& cause) {
  note_fault();
  rank_.fail(Outcome::failed, cause);
}

bool TrialCode::load(const Checkpoint& checkpoint) {
  if (rank_.machine().over()) return rank_.leave(), false;
  const int parts = world_.disk.parts(checkpoint.file);
  const State* saved = world_.disk.find(checkpoint.file, rank_.position() % std::max(parts, 1));
  // The run may have ended by now, or rank 0 may be so far ahead that it has saved again.
  const Account& trial = world_.auditor.accounts().at(run().trial);
  const bool is_current = is_latest_run() && trial.state == TrialState::running &&
                          !trial.checkpoints.empty() &&
                          trial.checkpoints.back().file == checkpoint.file;
  if (!is_current && !saved) {
    note_fault();
    return rank_.fail(Outcome::lost_checkpoint, ""), false;
  }
  require(saved != nullptr, "a trial's checkpoint was deleted under it", run().trial);
  require(saved->shape == state_.shape, "a trial's parameters do not fit its checkpoint",
          run().trial);
  state_ = *saved;
  if (parts != rank_.size()) {
    require(!is_current || !checkpoint.needs_same_ranks, "a rank lacks its own state", run().trial);
    state_.position = rank_.position();  // Its shard is cut anew.
    if (is_current) world_.tally.count(Incident::resized);
  }
  if (rank_.position() > 0 || !job_.hazard(world_.scenario.damaged)) return true;
  world_.mischief.damaged_files.insert(checkpoint.file);
  return rank_.fail(Outcome::lost_checkpoint, "damaged"), false;
}

bool TrialCode::save(const std::string& file) {
  if (job_.disk_is_full()) return rank_.fail(Outcome::storage_fault, "the disk is full"), false;
  job_.write(file, rank_.position(), rank_.size(), state_);
  // Rank 0 gathers the state of ranks that save none.
  for (State other = state_; ++other.position < rank_.size();) {
    if (!reports(other.position)) job_.write(file, other.position, rank_.size(), other);
  }
  return true;
}

void TrialCode::begin() {
  const Scenario& scenario = world_.scenario;
  const std::optional<Checkpoint>& from = run().resume_from;
  state_ = {.shape = *find_named(run().params, "shape")};
  epoch_ = from ? from->epoch : 0;
  has_trained_ = false;
  const bool is_non_saver = scenario.non_savers.contains(run().trial);
  code_ = is_non_saver ? Code::never_saves : scenario.code;
  const bool gives_up = is_non_saver && (scenario.seed + run().trial) % 2 == 0;
  last_epoch_ = gives_up ? 1 : world_.config.epochs.value_or(1);
  if (is_non_saver) world_.mischief.non_savers.insert(run().trial);
  if (job_.has_bad_rank() && rank_.slot().front() == 0) return fail("a bad node");
  if (restarts()) return;
  const bool misfit = job_.code_was_edited() && from;
  if (misfit) note_fault();
  if (!from && skips()) return;
  if (!misfit && has_own_loop(code_)) {
    if (!from || load(*from)) own_loop();
    return;
  }
  try {
    rank_.machine().enter_loop(code_ == Code::epochs && !misfit);
  } catch (const Error& error) {
    return rank_.fail(Outcome::failed, error.what());
  }
  rank_.drive([this] { loop_over_epochs(); });
}

// As when a Python rank finds that what it has preloaded is in the trial's way.
bool TrialCode::restarts() {
  if (has_restarted_ || !job_.hazard(world_.scenario.restarting)) return false;
  has_restarted_ = true;
  world_.mischief.restarts.emplace(run().trial, run().run);
  world_.tally.count(Incident::run_restarted);
  rank_.fail(Outcome::paused, "it starts again");
  return true;
}

// Repeats share their seeds with other configurations, so the trial's number decides too. Either
// every rank skips, or only the last.
bool TrialCode::skips() {
  if (world_.scenario.skipping == 0) return false;
  Random random = nature().fork("skip").fork(run().trial);
  if (random.uniform() >= world_.scenario.skipping) return false;
  if (random.below(2) == 0 && rank_.position() + 1 < rank_.size()) return false;
  rank_.machine().skip("it does not fit");
  rank_.drive([] { require(false, "a trial went on after it had skipped itself"); });
  return true;
}

void TrialCode::train_epoch(Then then) {
  const Scenario& scenario = world_.scenario;
  const bool is_first = !std::exchange(has_trained_, true);
  if (is_first) world_.auditor.check_start(run().trial, run().run, rank_.position(), state_);
  if (skips()) return;
  state_ = {state_.shape, {run().trial, run().run, epoch_}, state_.age + 1, rank_.position()};
  const bool too_large = by_nature("memory", scenario.too_large);
  if (is_latest_run() && (too_large || job_.hazard(scenario.crashing))) {
    note_fault();
    world_.crash_notes.push_back({run().trial, run().run, "it crashed", too_large});
    throw JobKilled();
  }
  if (run().gpu_share < 1 && by_nature("GPU memory", scenario.filling_gpu)) {
    world_.mischief.restarts.emplace(run().trial, run().run);
    return rank_.work(0.3, [this] { rank_.fail(Outcome::out_of_gpu_memory, "it is full"); });
  }
  if (rank_.is_damaged() || (is_latest_run() && job_.hazard(scenario.failing))) {
    note_fault();
    return rank_.work(0.3, [this] { fail("bad luck"); });
  }
  if (is_first && has_own_loop(code_)) world_.mischief.late_peers.emplace(run().trial, run().run);
  if (is_latest_run() && job_.hazard(scenario.hanging)) {
    note_fault();
    return job_.after(20 + 40 * world_.random.uniform(), [this, then] { rank_.work(0, then); });
  }
  // So quick that it does not wait for every reply.
  const bool is_quick = !can_save(code_) && run().seed % 2 == 0;
  const double seconds = job_.hazard(scenario.straggling) ? 25
                         : code_ == Code::reports_once    ? 8
                         : is_quick                       ? 0.005
                                                          : 1;
  rank_.work(seconds * (0.8 + 0.2 * world_.random.uniform()), std::move(then));
}

void TrialCode::report(Saves::Offer offer, Then then) {
  if (!reports(rank_.position())) return then();
  Random noise = nature().fork("loss"), talent(run().seed);
  const double level = 20 * talent.uniform();
  const double loss = noise.below(50) == 0 ? NAN : std::round(level + 10 * noise.uniform());
  const auto size = static_cast<double>(talent.below(9) + noise.below(2));
  rank_.machine().report({{"loss", loss},
                          {"size", size},
                          {"position", rank_.position()},
                          {"age", state_.age},
                          {"by", 1000.0 * run().trial + run().run}},
                         {.saves = std::move(offer)}, world_.now);
  rank_.drive(std::move(then));
}

void TrialCode::loop_over_epochs() {
  rank_.machine().next_epoch();
  rank_.drive([this] {
    epoch_ = rank_.machine().iteration();
    if (epoch_ == 0) return return_from_trial();
    // A donor's weights have earned no score of this trial's, so it first trains them.
    const bool may_end = epoch_ > 1 && (state_.origin.trial == run().trial || !run().resume_from);
    if (may_end && by_nature("early break", world_.scenario.breaking / 2)) {
      world_.tally.count(Incident::break_before_report);
      return break_loop();
    }
    train_epoch([this] { report({}, [this] { end_iteration(); }); });
  });
}

void TrialCode::end_iteration() {
  if (by_nature("break", world_.scenario.breaking)) return break_loop();
  if (by_nature("throw", world_.scenario.throwing)) return throw_from_loop();
  loop_over_epochs();
}

void TrialCode::break_loop() {
  if (!world_.scenario.breaks_late) {
    rank_.machine().break_loop();
    return rank_.drive([this] { return_from_trial(); });
  }
  // Each rank goes on into the code after the loop, for a time of its own.
  world_.tally.count(Incident::late_break);
  rank_.machine().abandon_loop();
  rank_.work(0.5 * world_.random.uniform(), [this] {
    report_test_score([this] {
      rank_.machine().break_loop();
      rank_.drive([this] { return_from_trial(); });
    });
  });
}

// The exception leaves the state half updated. The trial catches it, or only reports on its way
// out.
void TrialCode::throw_from_loop() {
  state_.origin.epoch = -1;
  world_.mischief.abandoned_loops.insert(run().trial);
  world_.tally.count(Incident::exception_caught);
  rank_.machine().abandon_loop();
  if (!job_.hazard(5 * world_.scenario.failing)) return return_from_trial();
  note_fault();
  report_test_score([this] { fail("it threw"); });
}

void TrialCode::own_loop() {
  if (epoch_ >= last_epoch_) return return_from_trial();
  ++epoch_;
  if (!has_trained_ || !can_save(code_)) return own_epoch();
  // As the gradients' all-reduce, of which hpsweep knows nothing.
  rank_.await_ranks(epoch_, [this] { own_epoch(); });
}

void TrialCode::own_epoch() {
  train_epoch([this] {
    if (!reports(rank_.position())) {
      world_.tally.count(Incident::silent_peer);
      // Its rank kills it.
      return rank_.root_has_left() || rank_.machine().over() ? rank_.leave() : own_loop();
    }
    const Then go_on = [this] { own_loop(); };
    if (code_ == Code::saves_then_reports) {
      save_if_asked([=, this](std::optional<std::string> file) {
        report({.checkpoint = std::move(file), .may_save = true}, go_on);
      });
    } else if (code_ == Code::reports_then_saves) {
      report({.may_save = true}, [=, this] {
        save_if_asked([=, this](std::optional<std::string> file) {
          if (!file) return go_on();
          rank_.machine().report({}, {.saves = {.checkpoint = std::move(file), .may_save = true}},
                                 world_.now);
          rank_.drive(go_on);
        });
      });
    } else {
      report({.saves_on_request = code_ == Code::saves_on_request}, go_on);
    }
  });
}

// Passes on the checkpoint's name, if there is one. Each rank that is asked saves its own state.
void TrialCode::save_if_asked(const std::function<void(std::optional<std::string>)>& then) {
  rank_.machine().ask_should_checkpoint(world_.now);
  rank_.drive([this, then] {
    const bool saves = rank_.machine().should_checkpoint();
    const auto asked =
        job_.answers.try_emplace({rank_.machine().id(), run().trial, run().run, epoch_}, saves)
            .first;
    require(asked->second == saves, "the ranks disagree on should_checkpoint", run().trial);
    if (!saves) return then(std::nullopt);
    rank_.work(job_.write_seconds(0), [this, then] {
      if (save(user_checkpoint_name())) then(user_checkpoint_name());
    });
  });
}

void TrialCode::report_test_score(Then then) {
  rank_.machine().report({{"test", 1}, {"by", 1000.0 * run().trial + run().run}}, {}, world_.now);
  rank_.drive(std::move(then));
}

void TrialCode::return_from_trial() {
  report_test_score([this] {
    rank_.machine().returned();
    rank_.drive([this] { rank_.leave(); });
  });
}

void TrialCode::unwind() {
  RunMachine& machine = rank_.machine();
  if (!world_.scenario.catches_the_end || !machine.over()) return rank_.leave();
  world_.tally.count(Incident::call_after_the_end);
  const auto is_refused = [&] {
    require(std::holds_alternative<action::Unwind>(machine.next(world_.now)),
            "a call was served after the end of its run", run().trial);
  };
  machine.report({{"loss", -1}}, {}, world_.now);
  is_refused();
  machine.note({{"late", {true}}});
  is_refused();
  machine.next_epoch();
  is_refused();
  machine.skip("too late");
  is_refused();
  machine.returned();
  is_refused();
  rank_.fail(Outcome::failed, "it raised another error in its handler");
}

}  // namespace hpsweep::simulator

#include <fmt/format.h>

#include "tests/sweep/simulator/job.hpp"

// The simulated trial, in each of the ways that one can be written.
namespace hpsweep::simulator {

// A trial's losses, and where it leaves its loop or runs out of memory, are the same in each run.
Random Rank::nature() const { return Random(machine_->assignment().seed).fork(epoch_); }

std::string Rank::user_checkpoint_name() const {
  const Assignment& run = machine_->assignment();
  return fmt::format("trials/{}/{}-{}", run.trial, run.run, epoch_);
}

bool Rank::load(const Checkpoint& checkpoint) {
  World& world = job_.world;
  const Assignment& run = machine_->assignment();
  if (machine().over()) return leave(), false;
  const auto file = world.files.find(checkpoint.file);
  // The run may have ended by now, or rank 0 may be so far ahead that it has saved again.
  const TrialRecord& trial = job_.history()[run.trial];
  const bool is_current = trial.state == TrialState::running && trial.runs == run.run &&
                          trial.checkpoints.back().file == checkpoint.file;
  if (!is_current && file == world.files.end()) {
    world.auditor.note_fault(run.trial, run.run);
    return fail(Outcome::lost_checkpoint, ""), false;
  }
  require(file != world.files.end(), "a trial's checkpoint was deleted under it", run.trial);
  require(file->second.shape == *find_named(run.params, "shape"),
          "a trial's parameters do not fit its checkpoint", run.trial);
  age_ = file->second.age;
  if (position_ > 0 || !job_.hazard(world.scenario.damaged)) return true;
  world.auditor.note_damage(checkpoint.file);
  fail(Outcome::lost_checkpoint, "damaged");
  return false;
}

bool Rank::save(const std::string& file) {
  if (job_.disk_is_full()) return fail(Outcome::out_of_space, "the disk is full"), false;
  job_.world.files[file] = {*find_named(machine_->assignment().params, "shape"), age_};
  return true;
}

void Rank::begin_trial() {
  World& world = job_.world;
  const Assignment& run = machine_->assignment();
  const Code code = world.scenario.code;
  epoch_ = run.resume_from ? run.resume_from->epoch : 0;
  age_ = 0;
  const bool misfit = job_.code_was_edited() && run.resume_from;
  if (job_.is_bad(slot_) || misfit) world.auditor.note_fault(run.trial, run.run);
  if (job_.is_bad(slot_)) return fail(Outcome::failed, "a bad node");
  if (misfit && job_.history()[run.trial].runs == run.run &&
      job_.history()[run.trial].state == TrialState::running && !world.config.trial.timeout &&
      world.scenario.hanging + world.scenario.crashing == 0) {
    world.auditor.note_misfit(run.trial);
  }
  if (!misfit && code != Code::epochs && code != Code::epochs_without_state) {
    if (!run.resume_from || load(*run.resume_from)) own_loop();
    return;
  }
  try {
    machine().enter_loop(code == Code::epochs && !misfit);
  } catch (const Error& error) {
    return fail(Outcome::failed, error.what());
  }
  drive([this] { loop_over_epochs(); });
}

void Rank::train_epoch(Then then) {
  World& world = job_.world;
  const Scenario& scenario = world.scenario;
  const Assignment& run = machine_->assignment();
  const auto note_fault = [&] { world.auditor.note_fault(run.trial, run.run); };
  const auto is_current = job_.history()[run.trial].runs == run.run;
  ++age_;
  const bool too_large = nature().fork("memory").uniform() < scenario.too_large;
  if (is_current && (too_large || job_.hazard(scenario.crashing))) {
    note_fault();
    world.crash_notes.push_back({run.trial, run.run, "it crashed", too_large});
    throw JobKilled();
  }
  if (is_current && job_.hazard(scenario.failing)) {
    note_fault();
    return work(0.3, [this] { fail(Outcome::failed, "bad luck"); });
  }
  if (is_current && job_.hazard(scenario.hanging)) {
    note_fault();
    return job_.after(20 + 40 * world.random.uniform(), [this, then] { work(0, then); });
  }
  // So quick that it does not wait for every reply.
  const bool is_quick = scenario.code >= Code::epochs_without_state && run.seed % 2 == 0;
  const double seconds = job_.hazard(scenario.straggling)      ? 25
                         : scenario.code == Code::reports_once ? 8
                         : is_quick                            ? 0.005
                                                               : 1;
  work(seconds * (0.8 + 0.2 * world.random.uniform()), std::move(then));
}

void Rank::report(RunMachine::ReportOptions options, Then then) {
  const Assignment& run = machine_->assignment();
  Random noise = nature().fork("loss");
  const double loss = noise.below(50) == 0
                          ? NAN
                          : std::round(20 * Random(run.seed).uniform() + 10 * noise.uniform());
  const Metrics::value_type by{"by", 1000.0 * run.trial + run.run};
  machine().report({{"loss", loss}, {"age", age_}, by}, std::move(options), job_.world.now);
  drive(std::move(then));
}

void Rank::loop_over_epochs() {
  machine().next_epoch();
  drive([this] {
    epoch_ = machine_->iteration();
    if (epoch_ == 0) return return_from_trial();
    train_epoch([this] {
      report({}, [this] {
        if (nature().fork("break").uniform() >= job_.world.scenario.breaking)
          return loop_over_epochs();
        machine().break_loop(RunMachine::Break::together);
        drive([this] { return_from_trial(); });
      });
    });
  });
}

void Rank::own_loop() {
  const Code code = job_.world.scenario.code;
  if (epoch_ >= job_.world.config.epochs.value_or(1)) return return_from_trial();
  ++epoch_;
  // Passes a checkpoint's name if hpsweep asks for one.
  const auto maybe_save = [this](std::function<void(std::optional<std::string>)> then) {
    machine().poll_checkpoint(job_.world.now);
    drive([this, then = std::move(then)] {
      if (position_ > 0 || !machine_->should_checkpoint()) return then(std::nullopt);
      if (save(user_checkpoint_name())) then(user_checkpoint_name());
    });
  };
  const Then go_on = [this] { own_loop(); };
  train_epoch([=, this] {
    if (code == Code::saves_then_reports) {
      maybe_save([=, this](std::optional<std::string> file) {
        report({.checkpoint = std::move(file), .may_save = true}, go_on);
      });
    } else if (code == Code::reports_then_saves) {
      report({.may_save = true}, [=, this] {
        maybe_save([=, this](std::optional<std::string> file) {
          if (!file) return go_on();
          machine().report({}, {.checkpoint = std::move(file), .may_save = true}, job_.world.now);
          drive(go_on);
        });
      });
    } else {
      report({.saves_on_request = code == Code::saves_on_request}, go_on);
    }
  });
}

void Rank::return_from_trial() {
  const Assignment& run = machine_->assignment();
  machine().report({{"test", 1}, {"by", 1000.0 * run.trial + run.run}}, {}, job_.world.now);
  drive([this] {
    machine().returned(job_.world.now);
    drive([this] { leave(); });
  });
}

}  // namespace hpsweep::simulator

#include "sweep/control/runs.hpp"

#include <algorithm>
#include <utility>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/invariant.hpp"
#include "core/base/text.hpp"
#include "sweep/history/sizes.hpp"
#include "sweep/protocol/timeouts.hpp"

namespace hpsweep {

void Runs::add_slot(const Slot& slot) {
  if (slot.number >= std::ssize(runs_)) runs_.resize(slot.number + 1);
  runs_[slot.number] = {};
}

void Runs::start(JobState& job, const Slot& slot, Assignment assignment, Time now) {
  const std::vector<Resize>& resizes = study_.history()[assignment.trial].resizes;
  if (!resizes.empty() && resizes.back().epoch == assignment.resume_from->epoch) {
    outbox_.notify(Notice::Kind::trial_warning, fmt::format("trial {} changes {}", assignment.trial,
                                                            resize_text(resizes.back())));
  }
  begin(job, slot,
        {++last_id_, assignment.trial, assignment.resume_from, now.awake, assignment.gpu_share},
        now);
  outbox_.to(job).to_workers.emplace_back(
      slot.ranks.front(), StartRun{last_id_, std::move(assignment), job.slots().index_of(slot)});
}

bool Runs::adopt(JobState& job, const Slot& slot, const HeldRun& held, Time now) {
  last_id_ = std::max(last_id_, held.id);
  const Run::Start start{held.id, held.trial, held.resumed_from, now.awake - held.seconds,
                         held.gpu_share};
  if (!study_.can_adopt(job.name(), held.trial, held.run)) {
    if (held.released) return false;
    begin(job, slot, start, now);
    cancel(job, slot, now);
    return false;
  }
  study_.adopt({held.trial, now.wall, slot.number, held.seconds}, now.wall - held.unsaved_seconds);
  Run& run = begin(job, slot, start, now);
  const TrialRecord& trial = study_.history()[held.trial];
  run.adopt(trial.saves - held.saves, trial.rows.empty() ? 0 : trial.rows.back().seconds);
  if (trial.asked_to_stop) stop_soon(job, slot, now);
  if (!trial.rows.empty()) {
    job.watchdog().saw_epoch(run.epoch_seconds());
    pace_.saw_epoch(run.epoch_seconds());
  }
  if (held.released) job.slots().ranks_left(slot);
  return true;
}

void Runs::stop_soon(const JobState& job, const Slot& slot, Time now) {
  // The order, the report, the reply and the checkpoint may each have to go through the disk.
  constexpr double accesses = 40;
  Run& run = runs_[slot.number];
  run.stop_soon(now.awake + accesses * job.disk_seconds());
  outbox_.to(job).to_monitors.emplace_back(slot.ranks.front(), AwaitReplies{run.id()});
}

Run& Runs::begin(JobState& job, const Slot& slot, Run::Start start, Time now) {
  job.begin_run(slot, start.gpu_share, now);
  if (config_.trial.timeout && start.trial < study_.history().size())
    start.times_out_at =
        now.awake + *config_.trial.timeout - study_.history()[start.trial].attempt_seconds();
  return runs_[slot.number] = Run(std::move(start), now.awake);
}

void Runs::take(JobState& job, const Slot& slot, const Report& message, Time now) {
  Run& run = runs_[slot.number];
  const EpochReport& report = message.report;
  run.reported(report.seconds, report.can_checkpoint);
  note_wait(run, message.waited_seconds);
  if (message.saves_on_request) study_.non_savers().code_can_save();
  // Journalling this checkpoint twice does no harm, since nothing has followed it.
  if (message.checkpoint) run.take_save();
  job.watchdog().saw_epoch(report.seconds);
  pace_.saw_epoch(report.seconds);
  pace_.saw_report(now.awake);

  const TimeLeft left = job.time_left(run.epoch_seconds(), now);
  // No later job will resume the trial. If it has missed a request to save, the pause waits for
  // that.
  const bool is_unsaved = report.can_checkpoint && !message.saves_on_request && !message.checkpoint;
  if (!job.deadline().has_budget_for(run.epoch_seconds(), now.wall) && !is_unsaved)
    study_.stop_for_budget(run.trial(), report.epoch);
  const Decision decision = study_.report(run.trial(), report, left, now.wall, message.checkpoint);
  if (message.saves_on_request && decision.checkpoint.now) study_.saving(run.trial(), now.wall);
  outbox_.notify(Notice::Kind::epoch_ended, "", run.trial());
  ReportReply reply{run.id(), report.epoch, decision.verdict, decision.checkpoint};
  if (message.awaits_reply && left == TimeLeft::plenty && !report.steps) {
    reply.next_judged = study_.policy().next_judged(run.trial());
    // A budget ends sooner when jobs join, and any epoch may turn out to be the best.
    if (!config_.budget && !config_.objective.best_epoch)
      reply.assured_seconds = job.deadline().training_seconds(now.wall);
  }
  if (message.awaits_reply) {
    run.set_yields(decision.verdict == Verdict::pause && left != TimeLeft::no_epoch);
    if (decision.verdict == Verdict::pause && delays_pause(job, run, message, left, now)) {
      reply.verdict = Verdict::proceed;
      reply.pause_once_saved = true;
    }
  }
  const bool goes_on = reply.verdict == Verdict::proceed;
  if (goes_on && run.makes_no_checkpoints() && set_aside_non_saver(job, slot, now)) return;
  if (message.awaits_reply) answer(job, slot, reply, now);
}

// Waits are journalled as they add up, so that a healthy sweep has few such records.
void Runs::note_wait(Run& run, double seconds) {
  const auto waited = run.add_wait(seconds);
  if (waited && run.trial() < study_.history().size()) study_.note(Waited{run.trial(), *waited});
}

// Returns false if the run goes on.
bool Runs::set_aside_non_saver(JobState& job, const Slot& slot, Time now) {
  const TrialId trial = latest(slot).trial();
  // A command with trial.checkpoint saves when it will, which may be many epochs later.
  if (!config_.scheduler.pauses_trials || !config_.trial.entry.checkpoint.empty() ||
      !study_.non_savers().add(trial))
    return false;
  outbox_.notify(Notice::Kind::trial_warning,
                 fmt::format("warning: trial {} makes no checkpoint, so {} cannot pause it", trial,
                             config_.scheduler.pausing_setting()));
  if (!study_.non_savers().defers(trial) || !study_.new_trials().remain()) return false;
  pause(job, slot, now);
  return true;
}

// A pause without a checkpoint throws away the trial's work, so it is put off where that can help.
bool Runs::delays_pause(const JobState& job, Run& run, const Report& message, TimeLeft left,
                        Time now) {
  if (message.saves_on_request || message.checkpoint) return false;
  const TrialRecord& trial = study_.history()[run.trial()];
  if (trial.copy_awaits() && !copy_would_lose_score(study_.history(), trial)) return false;
  if (left != TimeLeft::no_epoch) {
    // The scheduler's pause can wait for good, unless a donor's checkpoint takes the place of one.
    if (!trial.copy_awaits() || !config_.trial.entry.checkpoint.empty()) {
      if (message.report.can_checkpoint) run.ignored_pause();
      return true;
    }
  } else if (job.deadline().is_set() &&
             job.deadline().has_budget_for(run.epoch_seconds(), now.wall) &&
             (!job.winding_down() || job.winding_down()->only_time_is_short)) {
    return true;
  }
  // Unless its reports are counted up to a limit, any of them may be the trial's last.
  const bool may_be_last = !max_epochs(config_, trial.params) || trial.is_measured();
  return run.delay_pause(message.report.can_checkpoint, may_be_last, now.awake);
}

void Runs::take(JobState& job, const Slot& slot, const Conclude& message, Time now) {
  const Run& run = latest(slot);
  const Decision decision = study_.conclude(run.trial(), message.can_checkpoint);
  answer(job, slot, {run.id(), 0, decision.verdict, decision.checkpoint}, now);
}

void Runs::answer(const JobState& job, const Slot& slot, const ReportReply& reply, Time now) {
  runs_[slot.number].answered(reply, now.awake);
  outbox_.to(job).to_workers.emplace_back(slot.ranks.front(), reply);
}

void Runs::take(JobState& job, const Slot& slot, const CheckpointSaved& message, Time now) {
  Run& run = runs_[slot.number];
  job.deadline().saw_checkpoint(message.seconds);
  if (run.take_save()) study_.saved(run.trial(), message.checkpoint, now.wall);
}

void Runs::take(JobState& job, const Slot& slot, const RunEnded& message, Time now) {
  const Run& run = latest(slot);
  const TrialId trial = run.trial();
  const History& history = study_.history();
  // The run's start and its end have each waited in a mailbox.
  if (message.seconds)
    note_wait(runs_[slot.number], std::max(0.0, now.awake - run.began() - *message.seconds));
  const bool made_none =
      run.makes_no_checkpoints() || (run.cannot_save() && !history[trial].told_to_end());
  if (config_.scheduler.pauses_trials && message.outcome == Outcome::returned && made_none)
    study_.non_savers().add(trial);
  if (message.outcome == Outcome::out_of_gpu_memory && job.slots().shares_gpus() &&
      run.gpu_share() < 1) {
    enlarge(run, 0, "ran out of GPU memory (" + first_line(message.cause, 200) + ")", now);
  } else {
    ends_.record(trial, message, run.resumed_from(), now);
  }
  message.on_all_ranks ? end(job, slot, now) : cancel(job, slot, now);
  if (message.outcome != Outcome::paused) return;

  // All ranks obey a verdict together. One that pauses alone wants the trial started again.
  if (!job.winding_down() && !message.on_all_ranks) return;
  if (!job.winding_down() && run.yields().value_or(history[trial].parked())) {
    if (!history[trial].parked()) fail_unsaved_pause(trial, now);
    return;
  }
  // Close the slot, so that it does not resume the trial that it has just paused.
  close_slot(job, slot, now);
  if (!job.winding_down()) job.run_out_of_time();
}

// Its neighbours may have taken the memory, so only a whole GPU can show that it is too large.
void Runs::enlarge(const Run& run, double needed_share, const std::string& cause, Time now) {
  const double share =
      std::min(1.0, std::max(2 * run.gpu_share(), std::ceil(needed_share * 110) / 100));
  study_.enlarge(run.trial(), share, now.wall);
  const std::string note = fmt::format(
      "trial {} goes on with {}, since with a share of {:g} it {}", run.trial(),
      share < 1 ? fmt::format("{:g} of a GPU", share) : "a whole GPU", run.gpu_share(), cause);
  outbox_.notify(Notice::Kind::log, note, run.trial());
  outbox_.notify(Notice::Kind::trial_warning, note);
}

void Runs::exceed_share(JobState& job, const Slot& slot, const GpuWatch::Excess& excess, Time now) {
  enlarge(latest(slot), excess.share, excess.text, now);
  cancel(job, slot, now);
}

// Otherwise it would train the same epochs and be paused again, without end.
void Runs::fail_unsaved_pause(TrialId trial, Time now) {
  ends_.fail(trial,
             fmt::format("{} has paused it, but it did not save when it was asked to",
                         config_.scheduler.pausing_setting()),
             now);
}

void Runs::release(JobState& job, const Slot& slot, const SlotReleased& message) {
  if (slot.state == SlotState::closed) return;
  invariant(latest(slot).id() == message.run_id, "a slot is released from its latest run");
  note_wait(runs_[slot.number], message.waited_seconds);
  if (slot.state == SlotState::stuck)
    outbox_.notify(Notice::Kind::note, job.describe(slot) + " is back at work");
  job.slots().ranks_left(slot);
}

void Runs::break_rank(JobState& job, int rank, const RankBroken& message, Time now) {
  const Slot& slot = *job.slots().with_rank(rank);
  Run& run = runs_[slot.number];
  const bool overlaps = job.slots().overlaps_another(slot);
  if (overlaps || (slot.state != SlotState::closed && !run.broke_slot())) {
    outbox_.notify(
        Notice::Kind::warning,
        fmt::format("warning: {} gets no more trials: {}",
                    overlaps ? job.watchdog().name({rank}) : job.describe(slot), message.cause));
  }
  job.slots().lose_rank(rank);
  if (slot.state == SlotState::closed) return;
  // Wait for the failure of the trial that broke the rank. If that trial were paused instead, it
  // would go on to break the next slot. A later trial is blameless, and is paused.
  run.set_broke_slot(slot.trains() && run.id() == message.run_id);
  if (run.broke_slot()) return;
  if (slot.trains()) pause(job, slot, now);
  give_up(job, slot, now);
}

// Closes the slot. Those of its ranks that can leave it go on in the slots that overlap it.
void Runs::give_up(JobState& job, const Slot& slot, Time now) {
  const bool has_ranks =
      slot.state == SlotState::awaiting_release || slot.state == SlotState::stuck;
  job.slots().close(slot);
  if (!has_ranks || !job.slots().overlaps_another(slot)) return;
  job.expect_ranks(now);
  for (const int rank : slot.ranks)
    outbox_.to(job).to_monitors.emplace_back(rank, LeaveSlot{job.slots().index_of(slot)});
}

void Runs::check_timeouts(JobState& job, const Slot& slot, Time now) {
  Run& run = runs_[slot.number];
  const Watchdog& watchdog = job.watchdog();
  const auto positions = [&] { return watchdog.describe_positions(slot.ranks); };
  if (slot.state == SlotState::awaiting_release && run.is_stuck(now.awake)) {
    // The ranks that do not hang would otherwise wait for the others, for ever.
    const bool frees_ranks = slot.size() > 1 && job.slots().overlaps_another(slot);
    frees_ranks ? give_up(job, slot, now) : job.slots().mark_stuck(slot);
    outbox_.notify(
        Notice::Kind::warning,
        fmt::format("warning: {} gets no more trials{}, because trial {} still hangs there: {}",
                    job.describe(slot), frees_ranks ? "" : " for now", run.trial(), positions()));
  }
  if (!slot.trains()) return;

  const double stall_seconds = watchdog.stall_seconds();
  const double silent = run.silent_seconds(watchdog.silent_seconds(slot.ranks), now.awake);
  switch (run.check(silent, stall_seconds, now.awake)) {
    case Run::Overdue::nothing: return;
    case Run::Overdue::silent:
      return outbox_.notify(
          Notice::Kind::trial_warning,
          fmt::format("warning: trial {} has shown no sign of life for {}, and will fail if that "
                      "lasts for {}: {}",
                      run.trial(), duration_text(silent), duration_text(stall_seconds),
                      positions()));
    case Run::Overdue::stalled:
      ends_.fail(run.trial(),
                 fmt::format("stalled, with no sign of life for {} (trial.stall_timeout): {}",
                             duration_text(stall_seconds), positions()),
                 now);
      return cancel(job, slot, now, 1);
    case Run::Overdue::timed_out:
      ends_.fail(run.trial(),
                 fmt::format("timed out after {} (trial.timeout) on {}",
                             duration_text(*config_.trial.timeout), watchdog.name(slot.ranks)),
                 now);
      return cancel(job, slot, now);
    case Run::Overdue::stop: ends_.stop(run.trial(), now); return cancel(job, slot, now);
    case Run::Overdue::pause: return close_slot(job, slot, now);
  }
}

void Runs::pause(JobState& job, const Slot& slot, Time now) {
  study_.paused(latest(slot).trial(), now.wall);
  cancel(job, slot, now);
}

void Runs::close_slot(JobState& job, const Slot& slot, Time now) {
  if (slot.trains()) pause(job, slot, now);
  job.slots().close(slot);
  for (const int rank : slot.ranks) job.slots().lose_rank(rank);
}

void Runs::cancel(JobState& job, const Slot& slot, Time now, std::optional<double> seconds) {
  if (slot.state == SlotState::running) {
    for (const int rank : slot.ranks)
      outbox_.to(job).to_monitors.emplace_back(rank, CancelRun{latest(slot).id()});
  }
  end(job, slot, now, seconds);
}

void Runs::end(JobState& job, const Slot& slot, Time now, std::optional<double> seconds) {
  Run& run = runs_[slot.number];
  pace_.saw_run(now.awake - run.began());
  job.slots().run_ended(slot);
  if (run.broke_slot()) give_up(job, slot, now);
  // Code that calls no heartbeat() notices a cancellation only at the end of its epoch.
  const Watchdog& watchdog = job.watchdog();
  const double usual =
      std::min(std::max(10.0, 1.5 * watchdog.longest_epoch()), watchdog.stall_seconds());
  const double through_files = job.leads() ? 0 : 3;
  run.expect_release_by(now.awake + seconds.value_or(usual) + release_seconds(job.trial_config()) +
                        through_files);
}

}  // namespace hpsweep

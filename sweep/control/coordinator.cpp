#include "sweep/control/coordinator.hpp"

#include "core/base/text.hpp"
#include "sweep/control/recovery.hpp"
#include "sweep/protocol/timeouts.hpp"

// The life of a run, from its start to the release of its slot. Time-outs are in
// coordinator_clock.cpp, and how jobs come and go is in coordinator_joining.cpp and
// coordinator_leaving.cpp.
namespace hpsweep {
namespace {

void make_idle(Slot& slot) {
  slot.enter(SlotState::idle);
  slot.job.idle.push_back(&slot);
}

// Whether this is a save that an earlier leader has journalled already.
bool is_repeated_save(Run& run) {
  if (run.saves_to_skip <= 0) return false;
  --run.saves_to_skip;
  return true;
}

}  // namespace

Coordinator::Coordinator(Study& study)
    : study_(study), config_(study.config()), history_(study.history()) {}

Effects Coordinator::handle(const Event& event, Time now) {
  now_ = now;
  if (own_job_) own_job_->clock = now.awake;
  try {
    const bool is_message = std::holds_alternative<event::Message>(event);
    if (!closed_ || is_message) std::visit([this](const auto& held) { on(held); }, event);
    if (!closed_ && !std::holds_alternative<event::Launch>(event)) {
      dispatch(!is_message && !std::holds_alternative<event::Relayed>(event));
      dismiss_jobs();
    }
    invariant(
        closed_ || training_ + std::ssize(unannounced_) == history_.count(TrialState::running),
        "each running trial has a slot");
  } catch (const Error& error) {
    on(event::Fatal{error.what(), error.status()});
  } catch (const std::exception& error) {
    on(event::Fatal{error.what()});
  }
  for (std::string& news : study_.take_news()) notify(Notice::Kind::note, std::move(news));
  effects_.records = study_.take_records();
  if (!closed_ && !std::holds_alternative<event::Launch>(event))
    effects_.search = study_.take_search_request();
  return std::exchange(effects_, {});
}

void Coordinator::on(const event::Message& event) {
  if (own_job_) take(*own_job_, event.rank, event.message);
}

void Coordinator::take(JobState& job, int rank, const ToCoordinator& any_message) {
  Slot* slot = job.slot_of_rank.at(rank);
  job.watchdog.heard_from(rank, job.clock);
  std::visit(
      [&]<class Message>(const Message& message) {
        if constexpr (requires { on(job, rank, message); }) {
          if (!job.has_left) on(job, rank, message);
        } else {
          invariant(slot != nullptr, "only a rank with a slot has runs");
          if (slot->trains() && slot->run.id == message.run_id) return on(*slot, message);
          if constexpr (std::same_as<Message, CheckpointSaved>) {
            // An earlier leader may have journalled it before the run ended.
            for (auto& file : stray_checkpoints(history_, {message.checkpoint.file}))
              effects_.files_to_delete.push_back(std::move(file));
          }
        }
      },
      any_message);
}

// What one idle slot cannot have, the next cannot have either, unless it is a trial that has failed
// on a suspect slot. So after a message the search stops at the first slot that gets nothing.
void Coordinator::dispatch(bool to_every_slot) {
  const double usual_epoch = epochs_ > 0 ? epoch_seconds_ / epochs_ : 0;
  std::optional<int> idle_slots;
  bool goes_on = true;
  for (JobState& job : jobs_) {
    if (job.winding_down || job.has_left) continue;
    const TimeLeft left = time_left(job, usual_epoch);
    if (left == TimeLeft::no_epoch) {
      job.out_of_time = job.out_of_time || !job.idle.empty();
      continue;
    }
    for (auto slot = job.idle.begin(); goes_on && slot != job.idle.end();) {
      if (!study_.takes_work((*slot)->number, now_.wall)) {
        ++slot;
      } else if (auto assignment = study_.next((*slot)->number, now_.wall, left)) {
        start_run(**slot, std::move(*assignment));
        slot = job.idle.erase(slot);
      } else {
        goes_on = to_every_slot;
        ++slot;
      }
    }
    idle_slots = idle_slots.value_or(0) + static_cast<int>(job.idle.size());
  }
  if (idle_slots) study_.request_suggestions(*idle_slots + suggestions_ahead());
}

// A suggestion that is made early misses the results that come in meanwhile. So a searcher that
// learns is asked early only if the slots would otherwise spend a noticeable time waiting for it.
int Coordinator::suggestions_ahead() const {
  const int slots = history_.jobs().slots();
  if (!config_.search.learns) {
    // In batches, so that the service's thread is seldom woken.
    constexpr int batch = 32;
    const int least = std::max(slots + batch, study_.tail_length());
    return study_.suggestions_in_hand() < least ? least + batch : 0;
  }
  if (slots == 1 || runs_ended_ == 0) return 0;
  const double longest_wait = slots * suggestion_seconds_, usual_run = run_seconds_ / runs_ended_;
  return longest_wait > usual_run / 200 ? (slots + 3) / 4 : 0;
}

void Coordinator::start_run(Slot& slot, Assignment assignment) {
  begin_run(slot, {.id = ++last_run_id_,
                   .trial = assignment.trial,
                   .resumed_from = assignment.resume_from,
                   .began = now_.awake});
  orders(slot.job).to_workers.emplace_back(slot.ranks.front(),
                                           StartRun{slot.run.id, std::move(assignment)});
}

void Coordinator::begin_run(Slot& slot, Run run) {
  slot.enter(SlotState::running);
  ++training_;
  ++slot.job.training;
  slot.job.idle_since.reset();
  slot.job.run_began_at = now_.awake;
  run.answered_at = now_.awake;
  if (config_.trial.timeout && run.trial < history_.size())
    run.times_out_at = now_.awake + *config_.trial.timeout - study_.attempt_seconds(run.trial);
  slot.run = std::move(run);
}

void Coordinator::answer(Slot& slot, const ReportReply& reply) {
  slot.run.answered_at = now_.awake;
  slot.run.is_ending = reply.verdict != Verdict::proceed || reply.pause_once_saved;
  orders(slot.job).to_workers.emplace_back(slot.ranks.front(), reply);
}

void Coordinator::on(JobState& /*job*/, int /*rank*/, const Suggested& message) {
  suggestion_seconds_ = message.seconds;
  if (study_.suggested(message) && history_.configurations() + study_.suggestions_in_hand() +
                                           std::ssize(history_.queued_points()) <
                                       config_.trials + history_.added_trials()) {
    notify(Notice::Kind::note,
           "every point of the space has been tried or is being tried, so the sweep will have "
           "fewer trials than sweep.trials");
  }
}

void Coordinator::refuse_scheduler(TrialId trial) const {
  const SchedulerTraits& scheduler = config_.scheduler;
  reject(
      "{} needs checkpoints, and trial {} makes none; {}, or choose a scheduler that pauses no "
      "trial, with --fresh",
      scheduler.pausing_option.empty() ? "the scheduler " + scheduler.name
                                       : "scheduler." + scheduler.pausing_option,
      trial,
      config_.trial.entry.kind == Entry::Kind::command
          ? "have it print epoch=N and checkpoint=PATH, and start from HPSWEEP_RESUME_FROM"
          : "pass its model and optimizer to trial.epochs()");
}

void Coordinator::on(Slot& slot, const Report& message) {
  Run& run = slot.run;
  const EpochReport& report = message.report;
  const bool cannot_pause =
      config_.scheduler.pauses_trials && !report.can_checkpoint && !report.last;
  run.at_baseline =
      cannot_pause && report.epoch == 1 && config_.trial.entry.kind != Entry::Kind::command;
  if (cannot_pause && !run.at_baseline) refuse_scheduler(run.trial);
  run.adopted = false;
  // Saving it again does no harm, since nothing has followed it.
  if (message.checkpoint) is_repeated_save(run);
  slot.job.watchdog.saw_epoch(report.seconds);
  epoch_seconds_ += report.seconds;
  ++epochs_;
  reported_at_ = now_.awake;
  // One quick epoch does not make the next one quick.
  run.epoch_seconds = std::max(report.seconds, 0.8 * run.epoch_seconds);
  run.shortest_epoch_seconds = run.shortest_epoch_seconds > 0
                                   ? std::min(report.seconds, 1.1 * run.shortest_epoch_seconds)
                                   : report.seconds;

  const TimeLeft left = time_left(slot.job, run.epoch_seconds);
  const Decision decision = study_.report(run.trial, report, left, now_.wall, message.checkpoint);
  if (message.saves_on_request && decision.checkpoint.now) study_.saving(run.trial, now_.wall);
  notify(Notice::Kind::epoch_ended, "", run.trial);
  if (!message.awaits_reply) return;
  ReportReply reply{run.id, report.epoch, decision.verdict, decision.checkpoint};
  if (left == TimeLeft::plenty) reply.next_judged_epoch = study_.next_judged_epoch(run.trial);
  run.yields = decision.verdict == Verdict::pause && left != TimeLeft::no_epoch;
  if (decision.verdict == Verdict::pause && delays_pause(slot, message, left)) {
    reply.verdict = Verdict::proceed;
    reply.pause_once_saved = true;
  }
  answer(slot, reply);
}

// A pause without a checkpoint throws away the trial's work, so it is put off where that can help.
bool Coordinator::delays_pause(Slot& slot, const Report& message, TimeLeft left) {
  Run& run = slot.run;
  const std::optional<Closing>& winding_down = slot.job.winding_down;
  if (message.saves_on_request || message.checkpoint) return false;
  const TrialRecord& trial = history_[run.trial];
  if (trial.copy_awaits() && !copy_would_lose_score(history_, trial)) return false;
  if (run.at_baseline && run.yields) return true;
  const bool only_time_is_short = !winding_down || winding_down->reason == "deadline" ||
                                  winding_down->detail.starts_with("SIGUSR");
  if (left == TimeLeft::no_epoch && only_time_is_short && slot.job.deadline.is_set()) return true;
  if (std::exchange(run.pause_delayed, true)) return false;
  // The trial may have read should_checkpoint just before it turned true. Give it one more epoch.
  if (message.report.can_checkpoint) return true;
  // Without sweep.epochs this report may have been its last, and then it is about to return.
  constexpr double seconds_to_return = 10;
  if (!config_.epochs) run.pause_by = now_.awake + seconds_to_return;
  return !config_.epochs;
}

void Coordinator::on(Slot& slot, const Amend& message) {
  study_.amend(slot.run.trial, message.epoch, message.metrics);
}

void Coordinator::on(Slot& /*slot*/, const EarlyMetrics& message) {
  advice_.reported_early(message.names, now_.awake);
}

void Coordinator::on(Slot& slot, const CodeEdited& message) {
  study_.note(Versioned{slot.run.trial, message.code});
  advice_.code_edited(slot.run.trial, message.code);
}

void Coordinator::on(Slot& slot, const Note& message) {
  if (study_.add_notes(slot.run.trial, message.notes)) return;
  warn_once(
      fmt::format("the sweep's notes have reached the limit of {} names, so notes of "
                  "other names are left out; use the same names in every trial",
                  Study::most_note_names));
}

void Coordinator::on(Slot& slot, const Conclude& message) {
  const Decision decision = study_.conclude(slot.run.trial, message.can_checkpoint);
  answer(slot, {slot.run.id, 0, decision.verdict, decision.checkpoint});
}

void Coordinator::on(Slot& slot, const CheckpointSaved& message) {
  slot.job.deadline.saw_checkpoint(message.seconds);
  if (!is_repeated_save(slot.run)) study_.saved(slot.run.trial, message.checkpoint, now_.wall);
}

void Coordinator::fail_trial(TrialId trial, const std::string& cause, bool keep_checkpoint) {
  constexpr std::size_t longest_error = 1000;
  const std::string error = first_line(cause, longest_error);
  study_.failed(trial, error.empty() ? "it failed without an error message" : error, now_.wall,
                keep_checkpoint);
  tell_of_failure(trial, cause);
}

void Coordinator::skip_trial(TrialId trial, const std::string& reason) {
  study_.skipped(trial, reason, now_.wall);
  notify(Notice::Kind::trial_ended, "", trial);
  if (history_.skipped_configurations() <= most_free_skips(config_)) return;
  warn_once(
      fmt::format("over {} trials were skipped, so further ones count towards "
                  "sweep.trials; narrow [params], or rule points out with search.require",
                  most_free_skips(config_)));
}

void Coordinator::tell_of_failure(TrialId trial, const std::string& cause) {
  const char* retry = history_[trial].ended() ? "" : ", and will be tried again";
  notify(Notice::Kind::log, fmt::format("failed{}: {}", retry, cause), trial);
  notify(Notice::Kind::trial_warning,
         fmt::format("trial {} failed{}: {}", trial, retry, first_line(cause, 1000)));
}

void Coordinator::on(Slot& slot, const RunEnded& message) {
  const TrialId trial = slot.run.trial;
  JobState& job = slot.job;
  switch (message.outcome) {
    case Outcome::returned:
      if (slot.run.at_baseline && !history_[trial].told_to_end()) refuse_scheduler(trial);
      study_.returned(trial, now_.wall);
      advice_.trial_returned(history_[trial], message.unread);
      if (const TrialRecord& record = history_[trial]; record.failed_run == record.runs) {
        tell_of_failure(trial, record.ended() ? record.error : "it never reported the metric");
      } else {
        notify(Notice::Kind::trial_ended, "", trial);
      }
      break;
    case Outcome::paused: study_.paused(trial, now_.wall); break;
    case Outcome::failed: fail_trial(trial, message.cause); break;
    case Outcome::failed_to_resume: fail_trial(trial, message.cause, true); break;
    case Outcome::skipped: skip_trial(trial, message.cause); break;
    case Outcome::pruned:
      study_.stopped(trial, now_.wall);
      notify(Notice::Kind::trial_ended, "", trial);
      break;
    case Outcome::lost_checkpoint: {
      const auto& left = history_[trial].checkpoints;
      // A slow rank may look for its checkpoint after rank 0 has replaced it with a newer one.
      if (left.empty() || left.back() != slot.run.resumed_from) {
        study_.paused(trial, now_.wall);
        break;
      }
      study_.lost_checkpoint(trial, now_.wall);
      const auto& earlier = history_[trial].checkpoints;
      const std::string note = fmt::format(
          "{}; trial {} goes back to {}", message.cause, trial,
          earlier.empty() ? "its start" : fmt::format("epoch {}", earlier.back().epoch));
      notify(Notice::Kind::log, note, trial);
      notify(Notice::Kind::trial_warning, "warning: " + note);
      break;
    }
    case Outcome::out_of_space: throw OutOfSpace(message.cause);
  }
  end_run(slot, !message.on_all_ranks);
  if (message.outcome != Outcome::paused) return;
  const bool yields =
      !job.winding_down && (slot.run.adopted ? history_[trial].parked() : slot.run.yields);
  if (yields && !history_[trial].parked()) refuse_scheduler(trial);
  if (yields) return;
  // Close the slot, so that it does not resume the trial that it has just paused.
  close_slot(slot);
  job.out_of_time = job.out_of_time || !job.winding_down;
}

void Coordinator::on(JobState& job, int rank, const SlotReleased& message) {
  Slot& slot = *job.slot_of_rank[rank];
  if (slot.state() == SlotState::closed) return;
  invariant(slot.run.id == message.run_id, "a slot is released from its latest run");
  if (slot.state() == SlotState::running) return slot.enter(SlotState::awaiting_cause);
  if (slot.state() == SlotState::stuck)
    notify(Notice::Kind::note, name_of(slot) + " is back at work");
  make_idle(slot);
}

void Coordinator::on(JobState& job, int rank, const RankBroken& message) {
  Slot& slot = *job.slot_of_rank[rank];
  if (slot.state() == SlotState::closed) return;
  if (!slot.run.broke_slot) {
    notify(Notice::Kind::warning,
           fmt::format("warning: {} gets no more trials: {}", name_of(slot), message.cause));
  }
  // Wait for the failure of the trial that broke the rank. If that trial were paused instead, it
  // would go on to break the next slot. A later trial is blameless, and is paused.
  slot.run.broke_slot = slot.trains() && slot.run.id == message.run_id;
  if (!slot.run.broke_slot) close_slot(slot);
}

void Coordinator::end_run(Slot& slot, bool cancel, std::optional<double> seconds) {
  --training_;
  --slot.job.training;
  ++runs_ended_;
  run_seconds_ += now_.awake - slot.run.began;
  if (slot.state() == SlotState::awaiting_cause) {
    make_idle(slot);
  } else {
    await_release(slot, cancel, seconds);
  }
  if (slot.run.broke_slot) close_slot(slot);
}

void Coordinator::await_release(Slot& slot, bool cancel, std::optional<double> seconds) {
  JobState& job = slot.job;
  slot.enter(SlotState::awaiting_release);
  // Code that calls no heartbeat() notices a cancellation only at the end of its epoch.
  const double usual =
      std::min(std::max(10.0, 1.5 * job.watchdog.longest_epoch()), job.watchdog.stall_seconds());
  const double through_files = &job == own_job_ ? 0 : 3;
  slot.run.stuck_at =
      now_.awake + seconds.value_or(usual) + release_seconds(job.config->trial) + through_files;
  if (!cancel) return;
  for (const int rank : slot.ranks)
    orders(job).to_monitors.emplace_back(rank, CancelRun{slot.run.id});
}

// A trial that still runs there is paused.
void Coordinator::close_slot(Slot& slot) {
  if (slot.trains()) {
    study_.paused(slot.run.trial, now_.wall);
    end_run(slot, true);
  }
  if (slot.state() == SlotState::idle) slot.job.idle.remove(&slot);
  slot.enter(SlotState::closed);
}

void Coordinator::warn_once(const std::string& text) {
  if (warnings_given_.insert(text).second) notify(Notice::Kind::trial_warning, "warning: " + text);
}

void Coordinator::notify(Notice::Kind kind, std::string text, TrialId trial) {
  effects_.notices.push_back({kind, std::move(text), trial});
}

Slot* Coordinator::find_slot(int number) {
  for (JobState& job : jobs_) {
    const int index = job.slots.empty() ? -1 : number - job.slots.front().number;
    if (index >= 0 && index < std::ssize(job.slots)) return &job.slots[index];
  }
  return nullptr;
}

std::string Coordinator::name_of(const Slot& slot) const {
  return fmt::format("slot {} ({}{})", slot.number, slot.job.watchdog.name(slot.ranks),
                     &slot.job == own_job_ ? "" : ", in " + slot.job.label);
}

}  // namespace hpsweep

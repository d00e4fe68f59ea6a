#include "sweep/control/coordinator.hpp"

#include "core/base/text.hpp"
#include "sweep/history/code_changes.hpp"
#include "sweep/protocol/timeouts.hpp"

// The life of a run, from its start to the release of its slot. Time-outs and the end of the launch
// are in coordinator_clock.cpp.
namespace hpsweep {

Coordinator::Coordinator(Study& study)
    : study_(study),
      config_(study.config()),
      history_(study.history()),
      watchdog_(config_.trial),
      advice_(config_, history_, watchdog_) {}

Effects Coordinator::handle(const Event& event, Time now) {
  now_ = now;
  try {
    const bool is_message = std::holds_alternative<event::Message>(event);
    if (!closed_ || is_message) std::visit([this](const auto& held) { on(held); }, event);
    if (!closed_ && !slots_.empty()) {
      dispatch(!is_message);
      if (auto closing = reason_to_close()) close(std::move(*closing));
    }
    invariant(training_ == history_.count(TrialState::running), "each running trial has a slot");
  } catch (const Error& error) {
    on(event::Fatal{error.what(), error.status()});
  } catch (const std::exception& error) {
    on(event::Fatal{error.what()});
  }
  for (std::string& news : study_.take_news()) notify(Notice::Kind::note, std::move(news));
  effects_.records = study_.take_records();
  if (!closed_ && !slots_.empty()) effects_.search = study_.take_search_request();
  return std::exchange(effects_, {});
}

void Coordinator::on(const event::Launch& launch) {
  deadline_ = Deadline(launch.allocation.deadline, now_.wall);
  study_.launch(launch.launched);
  study_.note(launch.allocation);
  for (const Found& finding : launch.findings) study_.note(finding);
  if (const CodeVersion& code = config_.trial.entry.code.version; !code.hash.empty())
    study_.note(Versioned{std::nullopt, code});
  if (const auto finding = find_code_change(config_, history_)) {
    study_.note(*finding);
    effects_.findings.push_back(*finding);
  }
  for (const auto& [trial, run, cause, killed] : launch.crashes) {
    if (trial < 0 || trial >= history_.size()) continue;
    // Several of its ranks may have left a note, and it may have failed before the job ended.
    const TrialRecord& record = history_[trial];
    if (record.ended() || record.runs != run || record.failed_run == run) continue;
    if (!killed || study_.killed(trial)) fail_trial(trial, cause);
  }
  if (launch.retry_failed) study_.retry_failed();
}

void Coordinator::on(const event::SlotsOffered& offer) {
  for (const RankLocation& rank : offer.ranks) {
    watchdog_.add_rank(rank, now_.awake);
    slot_of_rank_.push_back(-1);
  }
  for (const std::vector<int>& ranks : offer.slots) {
    const auto index = static_cast<int>(slots_.size());
    for (const int rank : ranks) slot_of_rank_.at(rank) = index;
    slots_.emplace_back(ranks);
    idle_.push_back(index);
    usage_.available -= now_.awake;  // close() adds the other end.
  }
}

void Coordinator::on(const event::Message& event) {
  watchdog_.heard_from(event.rank, now_.awake);
  std::visit(
      [&]<class Message>(const Message& message) {
        if constexpr (requires { on(event.rank, message); }) {
          if (!closed_) on(event.rank, message);
        } else {
          Slot& slot = slots_.at(slot_of_rank_[event.rank]);
          if (slot.trains() && slot.run.id == message.run_id) return on(slot, message);
          if constexpr (std::same_as<Message, CheckpointSaved>) {
            if (!message.checkpoint.is_users())
              effects_.files_to_delete.push_back(message.checkpoint.file);
          }
        }
      },
      event.message);
}

// What one idle slot cannot have, the next cannot have either, unless it is a trial that has failed
// on a suspect slot. So after a message the search stops at the first slot that gets nothing.
void Coordinator::dispatch(bool to_every_slot) {
  if (winding_down_) return;
  const double usual_epoch = epochs_ > 0 ? epoch_seconds_ / epochs_ : 0;
  const TimeLeft left = time_left(usual_epoch);
  if (left == TimeLeft::no_epoch) {
    out_of_time_ = out_of_time_ || !idle_.empty();
    return;
  }
  for (auto index = idle_.begin(); index != idle_.end();) {
    if (!study_.takes_work(*index, now_.wall)) {
      ++index;
    } else if (auto assignment = study_.next(*index, now_.wall, left)) {
      start_run(slots_[*index], std::move(*assignment));
      index = idle_.erase(index);
    } else if (to_every_slot) {
      ++index;
    } else {
      break;
    }
  }
  study_.request_suggestions(static_cast<int>(idle_.size()) + suggestions_ahead());
}

// A suggestion that is made early misses the results that come in meanwhile. So a searcher that
// learns is asked early only if the slots would otherwise spend a noticeable time waiting for it.
int Coordinator::suggestions_ahead() const {
  const auto slots = static_cast<int>(slots_.size());
  if (!config_.search_learns) {
    // In batches, so that the service's thread is seldom woken.
    constexpr int batch = 32;
    return study_.suggestions_in_hand() < slots + batch ? slots + 2 * batch : 0;
  }
  const auto runs_ended = static_cast<double>(last_run_id_ - training_);
  if (slots == 1 || runs_ended == 0) return 0;
  const double longest_wait = slots * suggestion_seconds_, usual_run = usage_.busy / runs_ended;
  return longest_wait > usual_run / 200 ? (slots + 3) / 4 : 0;
}

void Coordinator::start_run(Slot& slot, Assignment assignment) {
  slot.enter(SlotState::running);
  ++training_;
  const double seconds_left =
      config_.trial.timeout.value_or(INFINITY) - study_.attempt_seconds(assignment.trial);
  slot.run = {.id = ++last_run_id_,
              .trial = assignment.trial,
              .resumed_from = assignment.resume_from,
              .began = now_.awake,
              .times_out_at = now_.awake + seconds_left};
  effects_.to_workers.emplace_back(slot.ranks.front(), StartRun{slot.run.id, std::move(assignment),
                                                                reruns_.erase(slot.run.trial) > 0});
}

void Coordinator::on(int /*rank*/, const Suggested& message) {
  suggestion_seconds_ = message.seconds;
  if (study_.suggested(message) && history_.configurations() + study_.suggestions_in_hand() +
                                           std::ssize(history_.queued_points()) <
                                       config_.trials + history_.added_trials()) {
    notify(Notice::Kind::note,
           "every point of the space has been tried or is being tried, so the sweep ends short of "
           "sweep.trials");
  }
}

void Coordinator::refuse_scheduler(TrialId trial) const {
  reject(
      "{} needs checkpoints, and trial {} makes none; {}, or choose a scheduler that pauses no "
      "trial, with --fresh",
      config_.scheduler == "asha" ? "scheduler.promote" : "the scheduler " + config_.scheduler,
      trial,
      config_.trial.entry.kind == Entry::Kind::command
          ? "have it print epoch=N and checkpoint=PATH, and start from HPSWEEP_RESUME_FROM"
          : "pass its model and optimizer to trial.epochs()");
}

void Coordinator::on(Slot& slot, const Report& message) {
  Run& run = slot.run;
  const EpochReport& report = message.report;
  const bool cannot_pause = config_.pauses_trials && !report.can_checkpoint && !report.last;
  run.at_baseline =
      cannot_pause && report.epoch == 1 && config_.trial.entry.kind != Entry::Kind::command;
  if (cannot_pause && !run.at_baseline) refuse_scheduler(run.trial);
  watchdog_.saw_epoch(report.seconds);
  epoch_seconds_ += report.seconds;
  ++epochs_;
  reported_at_ = now_.awake;
  // One quick epoch does not make the next one quick.
  run.epoch_seconds = std::max(report.seconds, 0.8 * run.epoch_seconds);

  const TimeLeft left = time_left(run.epoch_seconds);
  const Decision decision = study_.report(run.trial, report, left, now_.wall, message.checkpoint);
  ReportReply reply{run.id, report.epoch, decision.verdict, decision.checkpoint};
  run.yields = decision.verdict == Verdict::pause && left != TimeLeft::no_epoch;
  if (decision.verdict == Verdict::pause && delays_pause(run, message, left)) {
    reply.verdict = Verdict::proceed;
    reply.pause_once_saved = true;
  }
  effects_.to_workers.emplace_back(slot.ranks.front(), reply);
  notify(Notice::Kind::epoch_ended, "", run.trial);
}

// A pause without a checkpoint throws away the trial's work, so it is put off where that can help.
bool Coordinator::delays_pause(Run& run, const Report& message, TimeLeft left) {
  if (message.saves_on_request || message.checkpoint) return false;
  const TrialRecord& trial = history_[run.trial];
  if (trial.copy_awaits() && !copy_would_lose_score(history_, trial)) return false;
  if (run.at_baseline && run.yields) return true;
  const bool only_time_is_short = !winding_down_ || winding_down_->reason == "deadline" ||
                                  winding_down_->detail.starts_with("SIGUSR");
  if (left == TimeLeft::no_epoch && only_time_is_short && deadline_.is_set()) return true;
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
  on(0, Warning{fmt::format("the sweep's notes have reached the limit of {} names, so notes of "
                            "other names are left out; use the same names in every trial",
                            Study::most_note_names)});
}

void Coordinator::on(Slot& slot, const Conclude& message) {
  const Decision decision = study_.conclude(slot.run.trial, message.can_checkpoint);
  effects_.to_workers.emplace_back(
      slot.ranks.front(), ReportReply{slot.run.id, 0, decision.verdict, decision.checkpoint});
}

void Coordinator::on(Slot& slot, const CheckpointSaved& message) {
  deadline_.saw_checkpoint(message.seconds);
  usage_.checkpoints += message.seconds;
  study_.saved(slot.run.trial, message.checkpoint, now_.wall);
}

void Coordinator::fail_trial(TrialId trial, const std::string& cause, bool keep_checkpoint) {
  constexpr std::size_t longest_error = 1000;
  const std::string error = first_line(cause, longest_error);
  study_.failed(trial, error.empty() ? "it failed without a word" : error, now_.wall,
                keep_checkpoint);
  tell_of_failure(trial, cause);
}

void Coordinator::skip_trial(TrialId trial, const std::string& reason) {
  study_.skipped(trial, reason, now_.wall);
  notify(Notice::Kind::trial_ended, "", trial);
  if (history_.skipped_configurations() <= most_free_skips(config_)) return;
  on(0, Warning{fmt::format("over {} trials were skipped, so further ones count towards "
                            "sweep.trials; narrow [params], or rule points out with search.require",
                            most_free_skips(config_))});
}

void Coordinator::tell_of_failure(TrialId trial, const std::string& cause) {
  const char* retry = history_[trial].ended() ? "" : ", and will be tried again";
  notify(Notice::Kind::log, fmt::format("failed{}: {}", retry, cause), trial);
  notify(Notice::Kind::trial_warning,
         fmt::format("trial {} failed{}: {}", trial, retry, first_line(cause, 1000)));
}

void Coordinator::on(Slot& slot, const RunEnded& message) {
  const TrialId trial = slot.run.trial;
  const bool yields = slot.run.yields && !winding_down_;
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
    case Outcome::rerun:
      reruns_.insert(trial);
      study_.paused(trial, now_.wall);
      notify(Notice::Kind::log, message.cause, trial);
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
  if (yields && !history_[trial].parked()) refuse_scheduler(trial);
  if (yields) return;
  // Close the slot, so that it does not resume the trial that it has just paused.
  close_slot(slot);
  out_of_time_ = out_of_time_ || !winding_down_;
}

void Coordinator::on(int rank, const SlotReleased& message) {
  usage_.verdicts += message.waited_seconds;
  Slot& slot = slots_.at(slot_of_rank_[rank]);
  if (slot.state() == SlotState::closed) return;
  invariant(slot.run.id == message.run_id, "a slot is released from its latest run");
  if (slot.state() == SlotState::running) return slot.enter(SlotState::awaiting_cause);
  if (slot.state() == SlotState::stuck)
    notify(Notice::Kind::note, name_of(slot) + " is back at work");
  make_idle(slot);
}

void Coordinator::on(int rank, const RankBroken& message) {
  Slot& slot = slots_.at(slot_of_rank_[rank]);
  if (slot.state() == SlotState::closed) return;
  notify(Notice::Kind::warning,
         fmt::format("warning: {} is retired: {}", name_of(slot), message.cause));
  // The failure that broke the rank was told first, so a trial that runs there now is blameless.
  close_slot(slot);
}

void Coordinator::end_run(Slot& slot, bool cancel, std::optional<double> seconds) {
  --training_;
  usage_.busy += now_.awake - slot.run.began;
  if (slot.state() == SlotState::awaiting_cause) return make_idle(slot);
  slot.enter(SlotState::awaiting_release);
  // Code that calls no heartbeat() notices a cancellation only at the end of its epoch.
  const double usual =
      std::min(std::max(10.0, 1.5 * watchdog_.longest_epoch()), watchdog_.stall_seconds());
  slot.run.stuck_at = now_.awake + seconds.value_or(usual) + release_seconds(config_.trial);
  if (!cancel) return;
  for (const int rank : slot.ranks) effects_.to_monitors.emplace_back(rank, CancelRun{slot.run.id});
}

void Coordinator::make_idle(Slot& slot) {
  slot.enter(SlotState::idle);
  idle_.push_back(index_of(slot));
}

// A trial that still runs there is paused.
void Coordinator::close_slot(Slot& slot) {
  if (slot.trains()) {
    study_.paused(slot.run.trial, now_.wall);
    end_run(slot, true);
  }
  if (slot.state() == SlotState::idle) idle_.remove(index_of(slot));
  slot.enter(SlotState::closed);
}

void Coordinator::on(int /*rank*/, const Warning& message) {
  if (warnings_given_.insert(message.text).second)
    notify(Notice::Kind::trial_warning, "warning: " + message.text);
}

void Coordinator::notify(Notice::Kind kind, std::string text, TrialId trial) {
  effects_.notices.push_back({kind, std::move(text), trial});
}

std::string Coordinator::name_of(const Slot& slot) const {
  return fmt::format("slot {} ({})", index_of(slot), watchdog_.name(slot.ranks));
}

}  // namespace hpsweep

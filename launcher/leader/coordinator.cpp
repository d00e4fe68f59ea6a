#include "launcher/leader/coordinator.hpp"
#include "launcher/store/notes.hpp"

// The coordinator's answers to the ranks' messages. What it does as time passes is in
// coordinator_clock.cpp.
namespace hpsweep {

void tell_of_failure(const TrialRecord& trial, const std::string& cause, Console& console,
                     Logs& logs) {
  const char* retry = trial.ended() ? "" : ", and will be tried again";
  logs.add_note(trial.id, fmt::format("failed{}: {}", retry, cause));
  console.warn_of_trial(
      fmt::format("trial {} failed{}: {}", trial.id, retry, first_line(cause, 1000)));
}

Coordinator::Coordinator(Parts parts, Deadline deadline)
    : parts_(std::move(parts)),
      study_(parts_.study),
      config_(study_.config()),
      deadline_(deadline),
      advice_(config_, parts_.plan, parts_.watchdog),
      slots_(parts_.plan.slots.size()) {}

Closing Coordinator::run() {
  const double began = published_at_ = now_ = parts_.transport.now();
  try {
    tick();
    for (double ticked_at = now_; !closing_;) {
      const auto envelope = parts_.transport.receive();
      now_ = parts_.transport.now();
      if (envelope) take(envelope->rank, envelope->message);
      if (now_ - ticked_at >= Monitor::tick_seconds) {
        ticked_at = now_;
        tick();
      } else if (envelope && !closing_) {
        closing_ = closing_if_idle();
      }
    }
  } catch (const Error& error) {
    closing_ = {.kind = Closing::Kind::failed, .message = error.what(), .status = error.status()};
  } catch (const std::exception& error) {
    closing_ = {.kind = Closing::Kind::failed, .message = error.what()};
  }
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (slots_[slot].trains()) mark_ended(slot);
  }
  give_advice(true);
  usage_.available = (now_ - began) * static_cast<double>(slots_.size());
  if (!parts_.directory.lost())
    parts_.logs.writer().post([path = parts_.directory.path()] { write_heartbeats(path, {}); });
  return *closing_;
}

void Coordinator::take(int rank, const ToCoordinator& message) {
  std::visit(
      [&]<class Message>(const Message& held) {
        if constexpr (std::same_as<Message, Heartbeat>) {
          // Trials that are over in microseconds do wait, but for the coordinator on their core.
          if (epoch_seconds_ >= 1e-3 * epochs_ || now_ - reported_at_ > 1)
            advice_.rank_waited_for_cpu(rank, held.starved_share, now_);
          parts_.watchdog.take_heartbeat(rank, held);
        } else if constexpr (std::same_as<Message, Signalled>) {
          take_signal(held);
        } else if constexpr (std::same_as<Message, Warning>) {
          if (warnings_given_.insert(held.text).second)
            parts_.console.warn_of_trial("warning: " + held.text);
        } else if constexpr (!std::same_as<Message, Output> && !std::same_as<Message, Bye>) {
          const int slot = parts_.plan.ranks[rank].slot.value();
          if constexpr (requires { held.run_id; }) {
            const bool too_late = held.run_id != slots_[slot].run_id ||
                                  (slots_[slot].ended && !std::same_as<Message, SlotReleased>);
            if (too_late) return discard(held);
          }
          news_ = true;
          on(slot, held);
        }
      },
      message);
}

void Coordinator::offer_work(int slot) {
  Slot& state = slots_[slot];
  if (state.run_id != 0 || state.closed || winding_down_ || closing_) return;
  if (study_.has_work() && !has_time_for_new_trial()) {
    out_of_time_ = true;
    return;
  }
  auto assignment = study_.next(slot, unix_seconds());
  if (!assignment) return;
  const TrialRecord& trial = study_.history()[assignment->trial];
  // The limit is for the whole trial, resumed or not, and starts again with a retry.
  const double spent = trial.failed_run == 0 ? trial.seconds : 0;
  state = {.run_id = ++last_run_id_,
           .trial = trial.id,
           .began = now_,
           .times_out_at = now_ + config_.trial.timeout.value_or(INFINITY) - spent,
           .stop_by = INFINITY};
  ++training_;
  news_ = true;
  parts_.directory.commit();
  send_to_worker(parts_.transport.world(), parts_.plan.slots[slot].front(),
                 StartRun{state.run_id, std::move(*assignment)});
}

void Coordinator::rule(int slot, int epoch, Decision decision, bool save_next) {
  parts_.directory.commit();
  send_to_worker(parts_.transport.world(), parts_.plan.slots[slot].front(),
                 ReportReply{slots_[slot].run_id, epoch, decision, save_next});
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

void Coordinator::on(int slot, const Report& message) {
  Slot& state = slots_[slot];
  const EpochReport& report = message.report;
  if (config_.pauses_trials && !report.can_checkpoint && !report.last)
    refuse_scheduler(state.trial);
  parts_.watchdog.saw_epoch(report.seconds);
  epoch_seconds_ += report.seconds;
  ++epochs_;
  reported_at_ = now_;
  // One quick epoch does not make the next one quick.
  state.epoch_seconds = std::max(report.seconds, 0.8 * state.epoch_seconds);
  const double clock = steady_seconds();
  const bool no_time = !deadline_.has_time_for(state.epoch_seconds, clock);
  const Decision decision =
      study_.report(state.trial, report, no_time || winding_down_, unix_seconds());
  state.yields = decision.verdict == Verdict::pause && !no_time && !winding_down_;
  if (message.checkpoint) study_.saved(state.trial, *message.checkpoint, unix_seconds());
  rule(slot, report.epoch, decision, !deadline_.has_time_for(2 * state.epoch_seconds, clock));
  parts_.console.epoch_ended(study_.history()[state.trial]);
}

void Coordinator::on(int slot, const Amend& message) {
  study_.amend(slots_[slot].trial, message.epoch, message.metrics);
  parts_.directory.commit();
}

void Coordinator::on(int slot, const Conclude& message) {
  rule(slot, 0, study_.conclude(slots_[slot].trial, message.can_checkpoint), false);
}

void Coordinator::on(int slot, const Stored& message) {
  deadline_.saw_checkpoint(message.seconds);
  usage_.checkpoints += message.seconds;
  study_.saved(slots_[slot].trial, message.checkpoint, unix_seconds());
  parts_.directory.commit();
}

void Coordinator::fail_trial(TrialId trial, const std::string& cause) {
  constexpr std::size_t longest_error = 1000;
  const std::string error = first_line(cause, longest_error);
  study_.failed(trial, error.empty() ? "it failed without a word" : error, unix_seconds());
  tell_of_failure(study_.history()[trial], cause, parts_.console, parts_.logs);
}

void Coordinator::on(int slot, const Ending& message) {
  const TrialId trial = slots_[slot].trial;
  switch (message.outcome) {
    case Outcome::returned:
      study_.returned(trial, unix_seconds());
      if (const TrialRecord& record = study_.history()[trial]; record.failed_run == record.runs) {
        tell_of_failure(record, record.ended() ? record.error : "it never reported the metric",
                        parts_.console, parts_.logs);
      } else {
        parts_.console.trial_ended(study_.history()[trial]);
      }
      break;
    case Outcome::paused:
      study_.paused(trial, unix_seconds());
      if (slots_[slot].yields && !winding_down_) {
        if (!study_.history()[trial].parked()) refuse_scheduler(trial);
        break;
      }
      // Or the slot would take the same trial up again.
      slots_[slot].closed = true;
      out_of_time_ = out_of_time_ || !winding_down_;
      break;
    case Outcome::failed: fail_trial(trial, message.cause); break;
    case Outcome::lost_checkpoint: {
      study_.lost_checkpoint(trial, unix_seconds());
      const auto& left = study_.history()[trial].checkpoints;
      const std::string note =
          fmt::format("{}; trial {} goes back to {}", message.cause, trial,
                      left.empty() ? "its start" : fmt::format("epoch {}", left.back().epoch));
      parts_.logs.add_note(trial, note);
      parts_.console.warn_of_trial("warning: " + note);
      break;
    }
    case Outcome::out_of_space: throw OutOfSpace(message.cause);
  }
  mark_ended(slot);
  release_if_clear(slot);
  parts_.directory.commit();
}

void Coordinator::on(int slot, const SlotReleased& message) {
  slots_[slot].freed = true;
  usage_.verdicts += message.waited_seconds;
  if (slots_[slot].ended) return release_if_clear(slot);
  if (message.unread)
    advice_.trial_returned(study_.history()[slots_[slot].trial].params, *message.unread);
  if (message.ending) on(slot, *message.ending);
}

void Coordinator::on(int slot, const Damaged& message) {
  if (!std::exchange(slots_[slot].closed, true)) {
    parts_.console.warn(fmt::format("warning: {} is retired: {}", name_of(slot), message.cause));
  }
  // The failure that did the damage came first, so this is the slot's next trial, and blameless.
  if (!slots_[slot].trains()) return;
  study_.paused(slots_[slot].trial, unix_seconds());
  mark_ended(slot);
}

void Coordinator::mark_ended(int slot, std::optional<double> timeout) {
  Slot& state = slots_[slot];
  state.ended = true;
  --training_;
  usage_.busy += now_ - state.began;
  if (state.freed) return;
  // Code with no heartbeat notices only at the end of its epoch.
  const double usual = std::min(std::max(10.0, 1.5 * parts_.watchdog.longest_epoch()),
                                parts_.watchdog.stall_seconds());
  state.retires_at = now_ + timeout.value_or(usual) + release_seconds(config_.trial);
  for (const int rank : parts_.plan.slots[slot])
    send_to_monitor(parts_.transport.world(), rank, Cancel{state.run_id});
}

void Coordinator::release_if_clear(int slot) {
  Slot& state = slots_[slot];
  if (!state.ended || !state.freed) return;
  if (state.retired) parts_.console.note(name_of(slot) + " is back at work");
  state = {.closed = state.closed};
  offer_work(slot);
}

std::string Coordinator::name_of(int slot) const {
  return fmt::format("slot {} ({})", slot, parts_.watchdog.name(parts_.plan.slots[slot]));
}

}  // namespace hpsweep

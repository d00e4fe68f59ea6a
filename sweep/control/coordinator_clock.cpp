#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "sweep/control/coordinator.hpp"
#include "sweep/protocol/timeouts.hpp"

// What the coordinator does as time passes: time-outs, stalls, signals, and the end of the launch.
namespace hpsweep {
namespace {

// SLURM's SIGKILL comes 30 seconds after its SIGTERM.
constexpr double seconds_after_sigterm = 20;

// For a trial that the user stops to reach its next report, where it can keep its weights.
constexpr double seconds_to_stop = 10;

Closing interruption(std::string reason, std::string detail, std::string message) {
  return {Closing::Kind::interrupted, std::move(reason), std::move(detail), std::move(message)};
}

}  // namespace

void Coordinator::on(const event::Tick& /*tick*/) {
  if (!winding_down_ || !winding_down_->ranks_lost) lose_ranks(watchdog_.frozen_ranks(now_.awake));
  if (!deadline_.has_time_for(0, now_.wall))
    wind_down(interruption("deadline", "", "the time limit is near"));
  for (Slot& slot : slots_) check_timeouts(slot);
  give_advice(false);
}

void Coordinator::on(int rank, const Heartbeat& message) {
  // Trials that are over in microseconds do wait, but only for the coordinator on their core.
  if (epoch_seconds_ >= 1e-3 * epochs_ || now_.awake - reported_at_ > 1)
    advice_.rank_waited_for_cpu(rank, message.starved_share, now_.awake);
  watchdog_.take_heartbeat(rank, message);
}

void Coordinator::on(int rank, const GpuSampled& message) {
  const auto excess = gpu_watch_.take(rank, watchdog_.name({rank}), message, now_.awake);
  Slot& slot = slots_.at(slot_of_rank_[rank]);
  if (!excess || slot.state() != SlotState::running || slot.run.id != message.run_id) return;
  fail_trial(slot.run.trial, *excess);
  end_run(slot, true);
}

void Coordinator::give_advice(bool at_end) {
  for (const auto [index, broken] : study_.take_slot_warnings()) {
    notify(
        Notice::Kind::warning,
        fmt::format(broken ? fmt::runtime("warning: {} is retired: trials that fail there train "
                                          "elsewhere, so they run again")
                           : fmt::runtime("warning: trial after trial fails at once on {}; it "
                                          "gets no more until another slot has tried one of them"),
                    name_of(slots_[index])));
  }
  advice_.give(effects_, now_.awake, at_end);
  for (const GpuUsed& used : gpu_watch_.take_records(now_.awake, at_end)) study_.note(used);
  std::ranges::move(gpu_watch_.take_findings(at_end), std::back_inserter(effects_.findings));
  for (const Found& finding : effects_.findings) {
    if (std::ranges::count(history_.findings(), finding.code, &Found::code) == 0)
      study_.note(finding);
  }
}

std::map<TrialId, double> Coordinator::heartbeats() const {
  std::map<TrialId, double> times;
  for (const Slot& slot : slots_) {
    if (slot.trains())
      times[slot.run.trial] = now_.wall - watchdog_.unheard_seconds(slot.ranks, now_.awake);
  }
  return times;
}

void Coordinator::check_timeouts(Slot& slot) {
  Run& run = slot.run;
  const double now = now_.awake;
  if (slot.state() == SlotState::awaiting_release && now >= run.stuck_at) {
    slot.enter(SlotState::stuck);
    notify(Notice::Kind::warning,
           fmt::format("warning: {} is retired, as it does not let go of trial {}: {}",
                       name_of(slot), run.trial, watchdog_.describe_positions(slot.ranks)));
  }
  if (!slot.trains()) return;

  const double silent = std::min(watchdog_.silent_seconds(slot.ranks, run.id), now - run.began);
  const double stall = watchdog_.stall_seconds();
  if (silent >= stall) {
    fail_trial(run.trial,
               fmt::format("stalled, with no sign of life for {} (trial.stall_timeout): {}",
                           duration_text(stall), watchdog_.describe_positions(slot.ranks)));
    end_run(slot, true, 1);
  } else if (now >= run.times_out_at) {
    fail_trial(run.trial,
               fmt::format("timed out after {} (trial.timeout) on {}",
                           duration_text(*config_.trial.timeout), watchdog_.name(slot.ranks)));
    end_run(slot, true);
  } else if (now >= run.stop_by) {
    study_.stopped(run.trial, now_.wall);
    notify(Notice::Kind::trial_ended, "", run.trial);
    end_run(slot, true);
  } else if (now >= run.pause_by) {
    close_slot(slot);
  } else if (!std::exchange(run.warned_of_silence, silent >= stall / 3) && run.warned_of_silence) {
    notify(Notice::Kind::trial_warning,
           fmt::format("warning: trial {} has shown no sign of life for {}, and fails at {}: {}",
                       run.trial, duration_text(silent), duration_text(stall),
                       watchdog_.describe_positions(slot.ranks)));
  }
}

// MPI cannot go on without these ranks. The other slots first get a moment to checkpoint.
void Coordinator::lose_ranks(const std::vector<int>& ranks) {
  if (ranks.empty()) return;
  for (const int rank : ranks) {
    if (slot_of_rank_[rank] >= 0) close_slot(slots_[slot_of_rank_[rank]]);
  }
  const double timeout = frozen_seconds(config_.trial);
  const std::string message = fmt::format(
      "{} {} not answered for {}: frozen, or the node or the network is down",
      watchdog_.name(ranks), ranks.size() == 1 ? "has" : "have", duration_text(timeout));
  wind_down(interruption("stalled", message, message));
  if (winding_down_->reason != "stalled") notify(Notice::Kind::warning, "warning: " + message);
  winding_down_->ranks_lost = true;
  deadline_.cut_off_by(now_.wall + std::min(timeout, seconds_after_sigterm));
}

void Coordinator::on(const event::StopRequested& request) {
  if (!request.trial) return wind_down(interruption("stop", "", "hpsweep stop was run"));
  const TrialId trial = *request.trial;
  if (trial < 0 || trial >= history_.size() || history_[trial].ended()) return;
  notify(Notice::Kind::note, fmt::format("stopping trial {}, as asked", trial));
  if (history_[trial].state != TrialState::running) return study_.stopped(trial, now_.wall);
  study_.ask_to_stop(trial);
  Run& run = slots_[history_[trial].slot].run;
  run.stop_by = std::min(run.stop_by, now_.awake + seconds_to_stop);
}

void Coordinator::on(int /*rank*/, const Signalled& message) {
  wind_down(interruption("signal", message.name, "it got " + message.name));
  if (message.name.starts_with("SIGUSR")) return;  // A warning, with minutes to spare.
  const bool at_once = message.again && message.name == "SIGINT";
  deadline_.cut_off_by(now_.wall + (at_once ? 0 : seconds_after_sigterm));
}

void Coordinator::on(int /*rank*/, const SearchFailed& message) {
  wind_down({.kind = Closing::Kind::failed, .message = message.cause});
}

void Coordinator::on(const event::Fatal& failure) {
  if (closed_) return;
  close({.kind = Closing::Kind::failed,
         .message = failure.message,
         .ranks_lost = winding_down_ && winding_down_->ranks_lost,
         .status = failure.status});
}

void Coordinator::wind_down(Closing closing) {
  if (winding_down_) {
    // The first reason stands: a SIGTERM near the deadline is SLURM's own. But the batch script
    // goes by the reason, and must not requeue a sweep that the user has stopped.
    if (closing.reason != "stop" || winding_down_->kind == Closing::Kind::failed) return;
    closing.ranks_lost = winding_down_->ranks_lost;
  } else {
    if (training_ > 0)
      notify(Notice::Kind::note, closing.message + "; trials pause at the end of their epochs");
    for (int rank = 0; rank < std::ssize(slot_of_rank_); ++rank)
      effects_.to_monitors.emplace_back(rank, WindDown{});
  }
  winding_down_ = std::move(closing);
}

TimeLeft Coordinator::time_left(double epoch_seconds) const {
  if (winding_down_ || !deadline_.has_time_for(epoch_seconds, now_.wall)) return TimeLeft::no_epoch;
  return deadline_.has_time_for(2 * epoch_seconds, now_.wall) ? TimeLeft::plenty
                                                              : TimeLeft::one_epoch;
}

// Whether a slot that does not train now is about to, without anything else having to happen.
bool Coordinator::slot_will_take_work() const {
  if (winding_down_ || out_of_time_ || !study_.has_work()) return false;
  return std::ranges::any_of(slots_, [&](const Slot& slot) {
    const bool is_coming = slot.state() == SlotState::awaiting_release ||
                           (slot.state() == SlotState::idle && study_.awaits_suggestion());
    return is_coming && study_.takes_work(index_of(slot), now_.wall);
  });
}

std::optional<Closing> Coordinator::reason_to_close() {
  // An interruption may have taken away the trial that would have reported.
  if (study_.gave_up() && !winding_down_ && !out_of_time_ && !slot_will_take_work()) {
    return Closing{
        .kind = Closing::Kind::failed,
        .message = fmt::format(
            "gave up, as {} failed before any had reported{}; fix the cause and run again "
            "with --retry-failed, or raise sweep.give_up_after",
            count_of(config_.give_up_after, "trial"),
            config_.objective.scalar() ? "" : " every metric")};
  }
  if (training_ > 0) return deadline_.is_past(now_.wall) ? winding_down_ : std::nullopt;
  dispatch(true);
  if (training_ > 0 || slot_will_take_work()) return std::nullopt;
  // No slot is left that could show whether the suspect slots are broken.
  study_.clear_suspect_slots();
  dispatch(true);
  if (training_ > 0 || slot_will_take_work()) return std::nullopt;

  if (winding_down_ && winding_down_->ranks_lost) return winding_down_;
  if (!study_.has_work()) return Closing{};
  if (winding_down_) return winding_down_;
  if (out_of_time_)
    return interruption("deadline", "", "no further epoch fits before the time limit");
  return interruption("stalled", "no slot is left", "every slot is retired");
}

void Coordinator::close(Closing closing) {
  using enum Closing::Kind;
  closed_ = true;
  for (Slot& slot : slots_) {
    if (slot.trains()) end_run(slot, true);
  }
  usage_.available += now_.awake * static_cast<double>(slots_.size());
  give_advice(true);
  const char* state = closing.kind == done          ? "done"
                      : closing.kind == interrupted ? "interrupted"
                                                    : "failed";
  study_.close({now_.wall, state, closing.reason,
                closing.kind == failed ? closing.message : closing.detail});
  effects_.exit = std::move(closing);
}

}  // namespace hpsweep

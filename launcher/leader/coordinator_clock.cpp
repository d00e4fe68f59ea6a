#include <csignal>

#include "launcher/leader/coordinator.hpp"
#include "launcher/store/notes.hpp"
#include "launcher/system/signals.hpp"

// What the coordinator does as time passes: time-outs, stalls, signals, and the end of the launch.
namespace hpsweep {
namespace {

// SLURM's SIGKILL comes 30 seconds after its SIGTERM.
constexpr double seconds_after_sigterm = 20;

// For a trial that the user stops to reach its next report, where it can keep its weights.
constexpr double seconds_to_stop = 10;

}  // namespace

void Coordinator::tick() {
  if (const auto frozen = parts_.watchdog.frozen_ranks(now_)) {
    closing_ = {Closing::Kind::interrupted, "stalled", *frozen, *frozen, true};
    return;
  }
  take_stop_requests();
  if (!deadline_.has_time_for(0, steady_seconds()))
    wind_down("deadline", "", "the time limit is near");
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    mind_slot(slot);
    offer_work(slot);
  }
  for (const auto [slot, broken] : study_.take_slot_news()) {
    parts_.console.warn(
        fmt::format(broken ? fmt::runtime("warning: {} is retired: trials that fail there train "
                                          "elsewhere, so they run again")
                           : fmt::runtime("warning: trial after trial fails at once on {}; it "
                                          "rests while another slot tries one of them"),
                    name_of(slot)));
  }
  give_advice(false);
  publish_heartbeats();

  parts_.directory.commit();
  parts_.refresh_files(std::exchange(news_, false));
  parts_.console.poll(deadline_.seconds_left(steady_seconds()));
  closing_ = winding_down_ && training_ > 0 && deadline_.is_past(steady_seconds())
                 ? winding_down_
                 : closing_if_idle();
}

void Coordinator::give_advice(bool at_end) {
  if (const auto warning = advice_.take_unread_warning(at_end)) parts_.console.warn(*warning);
  if (const auto finding = advice_.take_starved_finding(now_, at_end)) {
    parts_.console.warn(slurm::to_text(*finding));
    study_.note(Found{finding->code, finding->message, finding->remedy});
  }
}

void Coordinator::publish_heartbeats() {
  if (now_ - published_at_ < 2 || !parts_.logs.writer().idle()) return;
  published_at_ = now_;
  Heartbeats signs;
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (slots_[slot].trains())
      signs[slots_[slot].trial] = unix_seconds() - parts_.watchdog.unheard_seconds(slot, now_);
  }
  parts_.logs.writer().post(
      [path = parts_.directory.path(), signs] { write_heartbeats(path, signs); });
}

void Coordinator::mind_slot(int slot) {
  Slot& state = slots_[slot];
  if (state.run_id == 0 || state.retired) return;
  const Watchdog& watchdog = parts_.watchdog;
  if (state.ended) {
    state.retired = now_ >= state.retires_at;
    if (!state.retired) return;
    parts_.console.warn(fmt::format("warning: {} is retired, as it does not let go of trial {}: {}",
                                    name_of(slot), state.trial, watchdog.describe_positions(slot)));
    return;
  }

  const double silent = std::min(watchdog.silent_seconds(slot, state.run_id), now_ - state.began);
  const double stall = watchdog.stall_seconds();
  if (silent >= stall) {
    fail_trial(state.trial,
               fmt::format("stalled, with no sign of life for {} (trial.stall_timeout): {}",
                           duration_text(stall), watchdog.describe_positions(slot)));
    mark_ended(slot, 1);
  } else if (now_ >= state.times_out_at) {
    fail_trial(state.trial, fmt::format("timed out after {} (trial.timeout) on {}",
                                        duration_text(*config_.trial.timeout),
                                        watchdog.name(parts_.plan.slots[slot])));
    mark_ended(slot);
  } else if (now_ >= state.stop_by) {
    study_.stopped(state.trial, unix_seconds());
    parts_.console.trial_ended(study_.history()[state.trial]);
    mark_ended(slot);
  } else if (!std::exchange(state.warned, silent >= stall / 3) && state.warned) {
    parts_.console.warn_of_trial(fmt::format(
        "warning: trial {} has shown no sign of life for {}, and fails at {}: {}", state.trial,
        duration_text(silent), duration_text(stall), watchdog.describe_positions(slot)));
  }
  news_ = news_ || state.ended;
  release_if_clear(slot);
}

void Coordinator::take_stop_requests() {
  if (now_ - looked_for_requests_at_ < 0.25) return;
  looked_for_requests_at_ = now_;
  for (const auto& trial : hpsweep::take_stop_requests(parts_.directory.path())) {
    if (!trial) {
      wind_down("stop", "", "hpsweep stop was run");
      continue;
    }
    if (*trial < 0 || *trial >= study_.history().size() || study_.history()[*trial].ended())
      continue;
    parts_.console.note(fmt::format("stopping trial {}, as asked", *trial));
    news_ = true;
    const auto slot = std::ranges::find_if(
        slots_, [&](const Slot& it) { return it.trains() && it.trial == trial; });
    if (slot == slots_.end()) {
      study_.stopped(*trial, unix_seconds());
    } else {
      study_.ask_to_stop(*trial);
      slot->stop_by = std::min(slot->stop_by, now_ + seconds_to_stop);
    }
  }
}

void Coordinator::take_signal(const Signalled& message) {
  const std::string name = signal_name(message.signal);
  wind_down("signal", name, "it got " + name);
  if (message.signal == SIGUSR1) return;
  deadline_.cut_off_by(steady_seconds() +
                       (message.again && message.signal == SIGINT ? 0 : seconds_after_sigterm));
}

void Coordinator::wind_down(std::string reason, std::string detail, std::string message) {
  // The batch script goes by the reason, and must not requeue a sweep that the user has ended. A
  // SIGTERM near the deadline is SLURM's own, though.
  if (winding_down_ && reason != "stop") return;
  if (!winding_down_) {
    if (training_ > 0) parts_.console.note(message + "; trials pause at the end of their epochs");
    parts_.transport.tell_all(WindDown{});
  }
  winding_down_ = {Closing::Kind::interrupted, std::move(reason), std::move(detail),
                   std::move(message)};
}

bool Coordinator::has_time_for_new_trial() const {
  return deadline_.has_time_for(epochs_ > 0 ? epoch_seconds_ / epochs_ : 0, steady_seconds());
}

std::optional<Closing> Coordinator::closing_if_idle() {
  using enum Closing::Kind;
  if (study_.gave_up()) {
    return Closing{.kind = failed,
                   .message = fmt::format(
                       "gave up, as {} failed before any had reported; fix the cause and run again "
                       "with --retry-failed, or raise sweep.give_up_after",
                       count_of(config_.give_up_after, "trial"))};
  }
  for (int slot = 0; training_ == 0 && slot < std::ssize(slots_); ++slot) offer_work(slot);
  if (training_ > 0) return std::nullopt;
  if (!study_.has_work()) return Closing{};
  if (winding_down_) return winding_down_;
  if (out_of_time_)
    return Closing{interrupted, "deadline", "", "no further epoch fits before the time limit"};
  const bool may_come_back = std::ranges::any_of(
      slots_, [](const Slot& slot) { return slot.run_id != 0 && !slot.retired && !slot.closed; });
  if (may_come_back) return std::nullopt;
  return Closing{interrupted, "stalled", "no slot is left", "every slot is retired"};
}

}  // namespace hpsweep

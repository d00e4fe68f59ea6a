#include "launcher/training/watch.hpp"

#include <csignal>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "launcher/process/procfs.hpp"
#include "launcher/process/sentinel.hpp"
#include "launcher/process/signals.hpp"

namespace hpsweep {

Watch::Watch(Seat& seat, Runner* runner, Capture& capture)
    : seat_(seat), runner_(runner), capture_(capture) {}

void Watch::tick() {
  sentinel::postpone();
  read_mail();
  seat_.world.sending();
  const bool has_let_go = !seat_.activity.working;
  capture_.flush();
  forward_signals();

  const double now = clock_.now();
  if (bye_due_at_ && (has_let_go || now >= *bye_due_at_)) {
    bye_due_at_.reset();
    tell_coordinator(seat_.world, Bye{});
  }
  const std::uint64_t signs = seat_.activity.signs_of_life;
  if (signs != std::exchange(signs_of_life_, signs)) active_at_ = now;
  if (now - pulsed_at_ >= pulse_seconds(seat_.config.trial, seat_.world.size())) send_pulse(now);

  const Serial serial = seat_.activity.serial;
  if (serial == 0 || serial == reported_error_in_) return;
  if (const auto error = runner_->background_error()) {
    reported_error_in_ = serial;
    tell_coordinator(seat_.world, Ending{serial, Outcome::failed, seat_.name() + ": " + *error});
  }
}

void Watch::keep() {
  for (Backoff since_leave; !dismissed_;) {
    if (!seat_.activity.leaving) since_leave.reset();
    sleep_seconds(seat_.activity.leaving ? since_leave.next_sleep() : tick_seconds);
    tick();
    check_coordinator(clock_.now());
  }
}

void Watch::read_mail() {
  Activity& activity = seat_.activity;
  while (const auto letter = seat_.world.receive(to_watch)) {
    heard_at_ = clock_.now();
    const auto message = decode<ToWatch>(letter->bytes);
    if (const auto* cancel = std::get_if<Cancel>(&message)) {
      activity.cancelled = cancel->serial;
      if (activity.serial == cancel->serial) runner_->interrupt();
    } else if (std::holds_alternative<WindDown>(message)) {
      activity.winding_down = true;
    } else if (const auto* leave = std::get_if<Leave>(&message)) {
      dismissed_ = leave->now;
      if (!activity.leaving.exchange(true))
        bye_due_at_ = heard_at_ + release_seconds(seat_.config.trial);
    }
  }
}

void Watch::forward_signals() {
  for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) {
    const int count = times_caught(signal);
    if (count == std::exchange(signals_sent_[signal], count)) continue;
    tell_coordinator(seat_.world, Signalled{signal, count > 1});
  }
}

void Watch::send_pulse(double now) {
  if (seat_.activity.leaving) return;
  pulsed_at_ = now;
  const Activity& activity = seat_.activity;
  tell_coordinator(seat_.world, Pulse{activity.serial, now - active_at_,
                                      fmt::format("{} in epoch {}", activity.doing.load(),
                                                  activity.epoch.load()),
                                      seat_.link.position(), starved_share(now)});
}

double Watch::starved_share(double now) {
  constexpr double window_seconds = 5;
  const int task = seat_.activity.busy_task;
  if (task == starving_.task && now - starving_.began < window_seconds) return 0;
  const double waited = seconds_without_cpu(task).value_or(0);
  const auto before = std::exchange(starving_, {task, now, waited});
  return task == before.task ? (waited - before.waited) / (now - before.began) : 0;
}

void Watch::check_coordinator(double now) const {
  if (!seat_.placement.watches_coordinator) return;
  // Rank 1 speaks first, so that the message comes once.
  const double patience = frozen_seconds(seat_.config.trial) + (seat_.world.rank() == 1 ? 0 : 3);
  if (now - heard_at_ < patience) return;
  throw Error(
      fmt::format("rank 0 on {}, which coordinates the sweep, has not answered for {}: it is "
                  "frozen, its node or the network is down, or its disk hangs; run the same "
                  "command to resume",
                  seat_.placement.coordinator_node, duration_text(patience)),
      ExitStatus::interrupted);
}

}  // namespace hpsweep

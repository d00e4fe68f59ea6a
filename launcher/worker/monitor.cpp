#include "launcher/worker/monitor.hpp"

#include <cmath>
#include <csignal>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/alarm.hpp"
#include "launcher/system/batch_script_files.hpp"
#include "launcher/system/procfs.hpp"
#include "launcher/system/signals.hpp"
#include "launcher/system/witness.hpp"

namespace hpsweep {

Monitor::Monitor(RankContext& context, Runner* runner, Capture& capture)
    : context_(context), runner_(runner), capture_(capture) {
  if (!context.placement.self.gpus.empty()) gpu_sampler_.emplace(context);
}

void Monitor::tick() {
  alarm::postpone();
  poll_messages();
  context_.world.sending();
  const bool worker_has_left = !context_.activity.working;
  capture_.flush(context_.comm().size() > 1 ? Capture::Lines::whole : Capture::Lines::any);
  forward_signals();

  const double now = clock_.now();
  look_for_scripts_warning(now);
  if (gpu_sampler_) gpu_sampler_->tick(now);
  if (ack_due_at_ && (worker_has_left || now >= *ack_due_at_)) {
    ack_due_at_.reset();
    send_to_coordinator(context_.world, ShutdownAck{});
  }
  const std::uint64_t signs = context_.activity.heartbeats;
  if (signs != std::exchange(heartbeats_, signs)) active_at_ = now;
  if (now - heartbeat_at_ >= heartbeat_interval(context_.config.trial, context_.world.size()))
    send_heartbeat(now);

  const RunId run_id = context_.activity.run_id;
  if (leaving_seat_ && !worker_has_left && (run_id == 0 || context_.seat != leaving_seat_)) {
    leaving_seat_ = nullptr;
    send_to_coordinator(context_.world, RankReturned{});
  }
  if (run_id == 0 || run_id == reported_error_in_) return;
  if (const auto error = runner_->background_error()) {
    reported_error_in_ = run_id;
    send_to_coordinator(context_.world,
                        RunEnded{run_id, Outcome::failed, context_.name() + ": " + *error});
  }
}

void Monitor::run() {
  for (Backoff since_shutdown; !dismissed_;) {
    if (!context_.activity.leaving) since_shutdown.reset();
    sleep_seconds(context_.activity.leaving ? since_shutdown.next_sleep() : tick_seconds);
    tick();
    check_coordinator(clock_.now());
  }
}

void Monitor::poll_messages() {
  Activity& activity = context_.activity;
  while (const auto envelope = context_.world.receive(to_monitor)) {
    heard_at_ = clock_.now();
    const auto message = decode<ToMonitor>(envelope->bytes);
    if (const auto* cancel = std::get_if<CancelRun>(&message)) {
      activity.cancelled = cancel->run_id;
      if (activity.run_id == cancel->run_id) runner_->interrupt();
    } else if (const auto* leave = std::get_if<LeaveSlot>(&message)) {
      leaving_seat_ = &context_.seat_in(leave->slot);
      leaving_seat_->comm.close();
    } else if (std::holds_alternative<WindDown>(message)) {
      activity.winding_down = true;
    } else if (const auto* order = std::get_if<AwaitReplies>(&message)) {
      activity.awaits_replies = order->run_id;
    } else if (const auto* shutdown = std::get_if<Shutdown>(&message)) {
      dismissed_ = shutdown->now;
      witness::clear_note();
      if (!activity.leaving.exchange(true))
        ack_due_at_ = heard_at_ + release_seconds(context_.config.trial);
    }
  }
}

void Monitor::forward_signals() {
  catch_signals();  // A plugin's libraries may have put in handlers of their own.
  constexpr std::array<std::pair<int, Signal>, 5> forwarded{{{SIGUSR1, Signal::sigusr1},
                                                             {SIGUSR2, Signal::sigusr2},
                                                             {SIGALRM, Signal::sigalrm},
                                                             {SIGTERM, Signal::sigterm},
                                                             {SIGINT, Signal::sigint}}};
  for (const auto& [number, signal] : forwarded) {
    const int count = times_caught(number);
    if (count == std::exchange(signals_sent_[number], count)) continue;
    // SIGKILL may follow, for no fault of the trial.
    if (!is_warning(signal)) witness::clear_note();
    send_to_coordinator(context_.world, Signalled{signal, count > 1});
  }
}

void Monitor::look_for_scripts_warning(double now) {
  constexpr double seconds_between_looks = 2;
  if (context_.world.rank() != 0 || now < next_look_at_) return;
  const bool warned = batch_script_was_warned();
  next_look_at_ = warned ? INFINITY : now + seconds_between_looks;
  if (warned) send_to_coordinator(context_.world, Signalled{Signal::sigusr1});
}

void Monitor::send_heartbeat(double now) {
  if (context_.activity.leaving) return;
  heartbeat_at_ = now;
  const Activity& activity = context_.activity;
  send_to_coordinator(context_.world, Heartbeat{activity.run_id, now - active_at_,
                                                fmt::format("{} in epoch {}", activity.doing.load(),
                                                            activity.epoch.load()),
                                                context_.comm().position(), starved_share(now)});
}

double Monitor::starved_share(double now) {
  constexpr double window_seconds = 5;
  const int task = context_.activity.busy_task;
  if (task == starving_.task && now - starving_.began < window_seconds) return 0;
  const double waited = seconds_without_cpu(task).value_or(0);
  const auto before = std::exchange(starving_, {task, now, waited});
  return task == before.task ? (waited - before.waited) / (now - before.began) : 0;
}

void Monitor::check_coordinator(double now) const {
  if (!context_.placement.watches_coordinator) return;
  // Rank 0 may be waiting for the disk. Then this call waits too, and the clock stands still.
  if (now - heard_at_ > 2 * heartbeat_interval(context_.config.trial, 1))
    read_file(context_.config.directory / layout::lock);
  // Rank 1 speaks first, so that the message comes once.
  const double timeout =
      frozen_seconds(context_.config.trial) + (context_.world.rank() == 1 ? 0 : 3);
  if (now - heard_at_ < timeout) return;
  throw Error(
      fmt::format("rank 0 on {}, which coordinates the sweep, has not answered for {}: it is "
                  "frozen, its node or the network is down, or its disk hangs; run the same "
                  "command to resume",
                  context_.placement.coordinator_node, duration_text(timeout)),
      ExitStatus::interrupted);
}

}  // namespace hpsweep

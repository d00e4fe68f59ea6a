#include "launcher/leader/transport.hpp"

namespace hpsweep {
namespace {

// Fast polling takes CPU time from the trial on rank 0. It pays only after a message whose sender
// waits for an answer, or will soon send another.
bool calls_for_fast_polling(const ToCoordinator& message) {
  if (const auto* report = std::get_if<Report>(&message)) return report->awaits_reply;
  return !std::holds_alternative<Heartbeat>(message) && !std::holds_alternative<Output>(message) &&
         !std::holds_alternative<Amend>(message);
}

}  // namespace

std::vector<int> coordinator_watchers(const slurm::Plan& plan) {
  std::vector<int> ranks;
  if (plan.ranks.size() > 1) ranks.push_back(1);
  const auto elsewhere = std::ranges::find_if(
      plan.ranks, [&](const slurm::RankPlan& rank) { return rank.node != plan.ranks[0].node; });
  if (elsewhere != plan.ranks.end() && elsewhere->rank != 1) ranks.push_back(elsewhere->rank);
  return ranks;
}

Transport::Transport(World& world, const slurm::Plan& plan, const TrialConfig& trial)
    : world_(world),
      watchers_(coordinator_watchers(plan)),
      keep_alive_seconds_(heartbeat_interval(trial, 1)) {
  for (const slurm::RankPlan& rank : plan.ranks) unacknowledged_.insert(rank.rank);
}

void Transport::keep_alive() {
  now_ = clock_.now();
  if (monitor_ == nullptr) return;
  if (now_ - ticked_at_ >= Monitor::tick_seconds) {
    ticked_at_ = now_;
    monitor_->tick();
  }
  if (now_ - kept_alive_at_ >= keep_alive_seconds_) {
    kept_alive_at_ = now_;
    for (const int rank : watchers_) send_to_monitor(world_, rank, KeepAlive{});
  }
}

std::optional<event::Message> Transport::receive(double longest_wait) {
  keep_alive();
  const auto received = world_.receive(to_coordinator);
  if (!received) {
    if (longest_wait == 0) return std::nullopt;
    // A long silence means long epochs, which a longer sleep hardly delays.
    const double in_a_quiet =
        backoff_.waited() > 1 ? std::min(backoff_.waited() / 250, Monitor::tick_seconds) : 0;
    world_.wait_for_message(to_coordinator, std::min(std::max(backoff_.next_sleep(), in_a_quiet),
                                                     std::max(longest_wait, 1e-3)));
    return std::nullopt;
  }
  event::Message event{received->source, decode<ToCoordinator>(received->bytes)};
  if (std::holds_alternative<ShutdownAck>(event.message)) unacknowledged_.erase(event.rank);
  if (calls_for_fast_polling(event.message)) backoff_.reset();
  return event;
}

void Transport::send(const Orders& orders) {
  for (const auto& [rank, message] : orders.to_monitors) send_to_monitor(world_, rank, message);
  for (const auto& [rank, message] : orders.to_workers) send_to_worker(world_, rank, message);
  if (!orders.to_monitors.empty()) monitor_->tick();
}

void Transport::shut_down(bool now) {
  for (int rank = 0; rank < world_.size(); ++rank) send_to_monitor(world_, rank, Shutdown{now});
  monitor_->tick();
}

}  // namespace hpsweep

#include "launcher/leader/transport.hpp"

namespace hpsweep {

std::vector<int> coordinator_watchers(const slurm::Plan& plan) {
  std::vector<int> ranks;
  if (plan.ranks.size() > 1) ranks.push_back(1);
  const auto elsewhere = std::ranges::find_if(
      plan.ranks, [&](const slurm::RankPlan& rank) { return rank.node != plan.ranks[0].node; });
  if (elsewhere != plan.ranks.end() && elsewhere->rank != 1) ranks.push_back(elsewhere->rank);
  return ranks;
}

Transport::Transport(World& world, const slurm::Plan& plan, const TrialConfig& trial,
                     Monitor& monitor, Watchdog& watchdog, Logs& logs)
    : world_(world),
      plan_(plan),
      monitor_(monitor),
      watchdog_(watchdog),
      logs_(logs),
      watchers_(coordinator_watchers(plan)),
      alive_seconds_(heartbeat_interval(trial, 1)),
      last_writers_(plan.slots.size(), {-1, -1}) {
  for (const slurm::RankPlan& rank : plan.ranks) still_there_.insert(rank.rank);
}

std::optional<Transport::Envelope> Transport::receive() {
  now_ = clock_.now();
  if (now_ - ticked_at_ >= Monitor::tick_seconds) {
    ticked_at_ = now_;
    monitor_.tick();
  }
  if (now_ - alive_at_ >= alive_seconds_) {
    alive_at_ = now_;
    for (const int rank : watchers_) send_to_monitor(world_, rank, Alive{});
  }
  const auto received = world_.receive(to_coordinator);
  if (!received) {
    // After a long quiet, a longer sleep is still a small part of the epochs.
    const double in_a_quiet =
        backoff_.waited() > 1 ? std::min(backoff_.waited() / 250, Monitor::tick_seconds) : 0;
    world_.wait_for_message(to_coordinator, std::max(backoff_.next_sleep(), in_a_quiet));
    return std::nullopt;
  }
  Envelope envelope{received->source, decode<ToCoordinator>(received->bytes)};
  watchdog_.heard_from(envelope.rank, now_);
  if (auto* output = std::get_if<Output>(&envelope.message)) {
    file_output(envelope.rank, std::move(*output));
    return std::nullopt;
  }
  if (std::holds_alternative<Bye>(envelope.message)) still_there_.erase(envelope.rank);
  // Nothing follows on a heartbeat, so it is no reason to poll faster.
  if (!std::holds_alternative<Heartbeat>(envelope.message)) backoff_.reset();
  return envelope;
}

void Transport::tell_all(const ToMonitor& message) {
  for (int rank = 0; rank < world_.size(); ++rank) send_to_monitor(world_, rank, message);
  monitor_.tick();
}

void Transport::file_output(int rank, Output output) {
  const auto slot = plan_.ranks[rank].slot;
  if (!logging_ || !slot || output.trial < 0) return;
  const std::pair writer(output.trial, rank);
  if (plan_.slots[*slot].size() > 1 && std::exchange(last_writers_[*slot], writer) != writer) {
    logs_.add_note(output.trial, fmt::format("output of {}:", watchdog_.name({rank})));
  }
  logs_.add_output(output.trial, std::move(output.text));
}

}  // namespace hpsweep

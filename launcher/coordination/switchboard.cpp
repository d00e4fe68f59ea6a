#include "launcher/coordination/switchboard.hpp"

namespace hpsweep {

std::vector<int> deputies(const slurm::Plan& plan) {
  std::vector<int> ranks;
  if (plan.ranks.size() > 1) ranks.push_back(1);
  const auto elsewhere = std::ranges::find_if(
      plan.ranks, [&](const slurm::RankPlan& rank) { return rank.node != plan.ranks[0].node; });
  if (elsewhere != plan.ranks.end() && elsewhere->rank != 1) ranks.push_back(elsewhere->rank);
  return ranks;
}

Switchboard::Switchboard(World& world, const slurm::Plan& plan, const TrialConfig& trial,
                         Watch& watch, Watchdog& watchdog, Logs& logs)
    : world_(world),
      plan_(plan),
      watch_(watch),
      watchdog_(watchdog),
      logs_(logs),
      deputies_(deputies(plan)),
      alive_seconds_(pulse_seconds(trial, 1)),
      last_writers_(plan.slots.size(), {-1, -1}) {
  for (const slurm::RankPlan& rank : plan.ranks) still_there_.insert(rank.rank);
}

std::optional<Switchboard::Letter> Switchboard::receive() {
  now_ = clock_.now();
  if (now_ - ticked_at_ >= Watch::tick_seconds) {
    ticked_at_ = now_;
    watch_.tick();
  }
  if (now_ - alive_at_ >= alive_seconds_) {
    alive_at_ = now_;
    for (const int rank : deputies_) tell_watch(world_, rank, Alive{});
  }
  const auto received = world_.receive(to_coordinator);
  if (!received) {
    // After a long quiet, a longer sleep is still a small part of the epochs.
    const double in_a_quiet =
        backoff_.waited() > 1 ? std::min(backoff_.waited() / 250, Watch::tick_seconds) : 0;
    world_.doze(to_coordinator, std::max(backoff_.next_sleep(), in_a_quiet));
    return std::nullopt;
  }
  Letter letter{received->source, decode<ToCoordinator>(received->bytes)};
  watchdog_.heard_from(letter.rank, now_);
  if (auto* output = std::get_if<Output>(&letter.message)) {
    file_output(letter.rank, std::move(*output));
    return std::nullopt;
  }
  if (std::holds_alternative<Bye>(letter.message)) still_there_.erase(letter.rank);
  // Nothing follows on a pulse, so it is no reason to poll faster.
  if (!std::holds_alternative<Pulse>(letter.message)) backoff_.reset();
  return letter;
}

void Switchboard::tell_all(const ToWatch& message) {
  for (int rank = 0; rank < world_.size(); ++rank) tell_watch(world_, rank, message);
  watch_.tick();
}

void Switchboard::file_output(int rank, Output output) {
  const auto slot = plan_.ranks[rank].slot;
  if (!logging_ || !slot || output.trial < 0) return;
  const std::pair writer(output.trial, rank);
  if (plan_.slots[*slot].size() > 1 && std::exchange(last_writers_[*slot], writer) != writer) {
    logs_.add_note(output.trial, fmt::format("output of {}:", watchdog_.name({rank})));
  }
  logs_.add_output(output.trial, std::move(output.text));
}

}  // namespace hpsweep

#include "tests/sweep/simulator/job_ranks.hpp"

#include <algorithm>

namespace hpsweep::simulator {

JobRanks::JobRanks(World& whole, bool has_hazards)
    : world(whole), has_hazards_(has_hazards), config_(world.config) {
  config_.trial.ranks = world.size_of_next_job(has_hazards);
}

Offer JobRanks::make_ranks(int slots) {
  Offer offer{.job = {.slots = slots}};
  Settings settings = world.settings;
  settings["trial.ranks"] = std::to_string(size());
  offer.config = text_of(settings);
  for (int slot = 0; slot < slots; ++slot) {
    offer.slots.emplace_back();
    for (int position = 0; position < size(); ++position) {
      offer.slots.back().push_back(static_cast<int>(ranks_.size()));
      offer.ranks.push_back({static_cast<int>(ranks_.size()), "n1"});
      ranks_.emplace_back(*this, slot, position);
    }
  }
  return offer;
}

void JobRanks::deliver(int from, int to, int channel, Then then) {
  const double delay = (hazard(world.scenario.delayed) ? 3 : 0.002) * world.random.uniform();
  double& until = delivered_until_[{from, to, channel}];
  until = std::max(until, world.now + delay);
  at(until, std::move(then));
}

void JobRanks::send(int from, ToCoordinator message) {
  deliver(from, 0, 0,
          [this, sent = in_flight_.insert(in_flight_.end(), {from, std::move(message)})] {
            event::Message arrived = std::move(*sent);
            in_flight_.erase(sent);
            to_coordinator(std::move(arrived));
          });
}

void JobRanks::send(int from, int to, ToWorker message) {
  deliver(from, to, 1, [this, to, message = std::move(message)] { ranks_[to].receive(message); });
}

void JobRanks::carry_out(const Orders& orders) {
  for (const auto& [to, message] : orders.to_workers) send(0, to, message);
  for (const auto& [to, message] : orders.to_monitors)
    deliver(0, to, 2, [this, rank = to, sent = message] { ranks_[rank].receive(sent); });
}

double JobRanks::write_seconds(double usual) {
  if (!hazard(world.scenario.slow_disk)) return usual;
  world.tally.count(Incident::slow_write);
  return 1 + 7 * world.random.uniform();
}

void JobRanks::write(const std::string& file, int position, const State& state) {
  world.disk.write(file, position, size(), state);
  if (position > 0) world.tally.count(Incident::peer_saved);
  if (world.scenario.jobs > 0 && position == 0 && history().jobs().closed() &&
      history().jobs().closed()->state == JobEnd::done)
    world.tally.count(Incident::saved_after_the_end);
}

std::vector<Event> JobRanks::user_requests() {
  std::vector<Event> events;
  const bool adds = hazard(world.scenario.adding);
  if (adds) world.request_more_trials();
  // A request's file stays for a while after the leader has taken it, and may be read again.
  for (const Added& added : adds ? world.requests() : world.untaken_requests())
    events.emplace_back(event::AddRequested{added});
  if (history().size() > 0 && hazard(world.scenario.stopping)) {
    const auto trial = static_cast<TrialId>(world.random.below(history().size()));
    world.mischief.stop_requests.insert(trial);
    events.emplace_back(event::StopRequested{trial});
  }
  return events;
}

}  // namespace hpsweep::simulator

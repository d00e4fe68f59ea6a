#include "tests/sweep/simulator/job_ranks.hpp"

#include <algorithm>
#include <numeric>
#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {

JobRanks::JobRanks(World& whole, bool has_hazards)
    : world(whole), has_hazards_(has_hazards), config_(world.config) {
  Sizing& sizing = config_.trial.sizing;
  if (!sizing.ranks_formula) sizing.sizes = {world.size_of_next_job(has_hazards)};
}

Offer JobRanks::make_ranks(int slots) {
  const Sizing& sizing = config_.trial.sizing;
  Settings settings = world.settings;
  int ranks = slots * largest_size();
  if (!sizing.ranks_formula) {
    settings["trial.ranks"] = std::to_string(largest_size());
  } else if (has_hazards_ && world.scenario.resizing) {
    ranks = std::max(sizing.sizes.front(), 1 + static_cast<int>(world.random.below(ranks)));
  }
  for (const int size : sizing.sizes) {
    const auto add_slots = [&](int first) {
      for (; first + size <= ranks; first += size) {
        slots_.emplace_back(size);
        std::iota(slots_.back().begin(), slots_.back().end(), first);
      }
    };
    add_slots(0);
    if (ranks % size != 0) add_slots(ranks % size);
  }
  Offer offer{.job = {.slots = static_cast<int>(slots_.size())},
              .config = text_of(settings),
              .slots = slots_};
  // Two ranks share a GPU, and they are in no slot together.
  const int gpus = std::max((ranks + 1) / 2, std::min(ranks, largest_size()));
  for (int rank = 0; rank < ranks; ++rank) {
    offer.ranks.push_back({rank, "n1"});
    if (sizing.gpus_per_rank) offer.gpu_of_rank.push_back(rank % gpus);
    ranks_.emplace_back(*this, rank);
  }
  gpu_of_rank_ = offer.gpu_of_rank;
  return offer;
}

// Only of runs that train. One that is cancelled may linger.
void JobRanks::check_gpus() const {
  std::map<int, double> taken;
  for (std::size_t rank = 0; rank < gpu_of_rank_.size(); ++rank) {
    const Assignment* run = ranks_[rank].uncancelled_run();
    if (run && ranks_[rank].trains())
      require((taken[gpu_of_rank_[rank]] += run->gpu_share) <= 1, "a GPU is overfull", run->trial);
  }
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

void JobRanks::write(const std::string& file, int position, int size, const State& state) {
  world.disk.write(file, position, size, state);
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

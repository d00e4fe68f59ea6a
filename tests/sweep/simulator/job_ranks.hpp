#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <list>
#include <map>
#include <tuple>

#include "tests/sweep/simulator/rank.hpp"

namespace hpsweep::simulator {

// A job's ranks, and the network between them.
class JobRanks {
 public:
  JobRanks(World& whole, bool has_hazards);
  JobRanks(const JobRanks&) = delete;
  JobRanks& operator=(const JobRanks&) = delete;
  virtual ~JobRanks() = default;

  World& world;
  std::map<std::tuple<RunId, TrialId, int, int>, bool> answers;  // By run, and by epoch.
  // The sweep's, but with this job's trial.ranks.
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] int largest_size() const { return config_.trial.sizing.most_ranks(); }
  [[nodiscard]] const std::vector<std::vector<int>>& slots() const { return slots_; }
  bool hazard(double chance) {
    return has_hazards_ && chance > 0 && world.random.uniform() < chance;
  }
  virtual void at(double time, Then then) = 0;
  void after(double seconds, Then then) { at(world.now + seconds, std::move(then)); }
  void send(int from, ToCoordinator message);
  void send(int from, int to, ToWorker message);
  // When all that one rank has sent to another's worker will have arrived.
  [[nodiscard]] double arrival_of_sent(int from, int to) {
    return std::max(world.now, delivered_until_[{from, to, 1}]);
  }
  [[nodiscard]] Rank& rank(int index) { return ranks_[index]; }
  // How long a checkpoint takes that usually takes so long.
  double write_seconds(double usual);
  void write(const std::string& file, int position, int size, const State& state);

  [[nodiscard]] virtual const History& history() const = 0;
  [[nodiscard]] virtual double awake() const { return world.now; }
  [[nodiscard]] virtual bool disk_is_full() const { return false; }
  [[nodiscard]] virtual bool code_was_edited() const { return false; }
  // Every trial fails at once on the job's rank 0.
  [[nodiscard]] virtual bool has_bad_rank() const = 0;

 protected:
  virtual void to_coordinator(event::Message message) = 0;
  // About as many as `slots` of the largest size take.
  Offer make_ranks(int slots);
  void check_gpus() const;
  void carry_out(const Orders& orders);
  void deliver(int from, int to, int channel, Then then);
  // What `hpsweep stop` and `hpsweep add` have left for the leader since its last look.
  std::vector<Event> user_requests();

  bool has_hazards_;
  std::deque<Rank> ranks_;
  std::list<event::Message> in_flight_;  // To rank 0.

 private:
  Config config_;
  std::vector<std::vector<int>> slots_;
  std::vector<int> gpu_of_rank_;
  std::map<std::array<int, 3>, double> delivered_until_;  // Messages do not overtake each other.
};

}  // namespace hpsweep::simulator

#pragma once

#include <functional>

#include "sweep/control/coordinator.hpp"
#include "sweep/control/recovery.hpp"
#include "sweep/control/run_machine.hpp"
#include "tests/sweep/simulator/auditor.hpp"

namespace hpsweep::simulator {

struct Weights {
  Value shape;
  int age = 0;  // The epochs that went into them.
};

// What outlives a launch.
struct World {
  const Scenario& scenario;
  Config config;
  Auditor auditor{config, scenario.code};
  Random random = Random(scenario.seed).fork("world");
  double now = 0;

  std::vector<Record> journal;
  std::map<std::string, Weights> files;
  std::vector<Progress> table;
  std::vector<CrashNote> crash_notes;
};

struct JobKilled {};
using Then = std::function<void()>;

class JobRanks;

std::vector<std::string> checkpoint_names(const World& world);
// Replays the journal, and deletes the files that nothing needs.
Recovery::Plan recover(World& world, Study& study, bool others_run);

// A rank's monitor, its worker, and the trial's code.
class Rank {
 public:
  Rank(JobRanks& job, int slot, int position) : job_(job), slot_(slot), position_(position) {}

  void receive(const ToWorker& message);
  void receive(const ToMonitor& message);
  void send_heartbeat();
  void freeze() { frozen_ = true; }
  [[nodiscard]] bool in_run() const { return machine_.has_value(); }
  [[nodiscard]] const Assignment* uncancelled_run() const {
    return machine_ && cancelled_ != machine_->id() && !machine_->over() ? &machine_->assignment()
                                                                         : nullptr;
  }

 private:
  struct Collective {
    Step step;
    std::uint64_t word = 0;
    std::function<void(std::optional<std::uint64_t>)> then;  // Nothing: out of step.
  };

  [[nodiscard]] int world_rank() const;
  [[nodiscard]] Rank& peer(int position) const;
  RunMachine& machine();
  void work(double seconds, Then then);
  void take_start();
  void drive(Then then);
  void write_in_background(const action::WriteCheckpoint& write);
  void join(Collective collective);
  void fail(Outcome outcome, const std::string& cause);
  void leave();

  void begin_trial();
  void loop_over_epochs();
  void own_loop();
  void train_epoch(Then then);
  void report(RunMachine::ReportOptions options, Then then);
  void return_from_trial();
  bool load(const Checkpoint& checkpoint);
  bool save(const std::string& file);
  [[nodiscard]] std::string user_checkpoint_name() const;
  [[nodiscard]] Random nature() const;

  JobRanks& job_;
  int slot_, position_;
  std::deque<ToWorker> inbox_;
  std::optional<RunMachine> machine_;
  std::optional<Then> waiting_;  // For a message.
  bool is_writing_ = false;
  std::optional<Then> awaiting_write_;
  std::optional<Collective> collective_;
  RunId cancelled_ = 0;
  bool winding_down_ = false, frozen_ = false, out_of_step_ = false, busy_ = false;
  double active_at_ = 0;
  int epoch_ = 0, age_ = 0;
};

// A job's ranks, and the network between them.
class JobRanks {
 public:
  JobRanks(World& whole, bool has_hazards) : world(whole), has_hazards_(has_hazards) {}
  JobRanks(const JobRanks&) = delete;
  JobRanks& operator=(const JobRanks&) = delete;
  virtual ~JobRanks() = default;

  World& world;
  bool hazard(double chance) { return has_hazards_ && world.random.uniform() < chance; }
  virtual void at(double time, Then then) = 0;
  void after(double seconds, Then then) { at(world.now + seconds, std::move(then)); }
  void send(int from, ToCoordinator message);
  void send(int from, int to, ToWorker message);
  [[nodiscard]] Rank& rank(int index) { return ranks_[index]; }
  [[nodiscard]] virtual const History& history() const = 0;
  [[nodiscard]] virtual double awake() const { return world.now; }
  [[nodiscard]] virtual bool disk_is_full() const { return false; }
  [[nodiscard]] virtual bool code_was_edited() const { return false; }
  [[nodiscard]] virtual bool is_bad(int slot) const = 0;

 protected:
  virtual void to_coordinator(event::Message message) = 0;
  Offer make_ranks(int slots);
  void carry_out(const Orders& orders);
  void deliver(int from, int to, int channel, Then then);

  bool has_hazards_;
  std::deque<Rank> ranks_;
  std::list<event::Message> in_flight_;  // To rank 0.

 private:
  std::map<std::array<int, 3>, double> delivered_until_;  // Messages do not overtake each other.
};

// A launch of one job: what launcher/leader does around the coordinator.
class Job final : public JobRanks {
 public:
  Job(World& whole, Fate fate, bool has_hazards, int slots);

  // Throws JobKilled if it never gets to its end.
  Closing run(bool first, bool retry_failed, std::optional<double> time_limit);
  [[nodiscard]] const Study& study() const { return study_; }

  void at(double time, Then then) override { events_.emplace(time, std::move(then)); }
  [[nodiscard]] const History& history() const override { return study_.history(); }
  [[nodiscard]] bool disk_is_full() const override { return fate_ == Fate::disk_full && struck_; }
  [[nodiscard]] bool code_was_edited() const override { return fate_ == Fate::code_edited; }
  [[nodiscard]] bool is_bad(int slot) const override { return has_bad_slot_ && slot == 0; }

 private:
  void to_coordinator(event::Message message) override { handle(message); }
  void handle(const Event& event);
  bool append(const std::vector<Record>& records);
  void tick();
  void strike();

  Fate fate_;
  bool has_bad_slot_ = false, struck_ = false, journal_is_whole_ = true;
  int slots_;
  Study study_;
  Coordinator coordinator_{study_};
  std::unique_ptr<Searcher> searcher_;

  std::multimap<double, Then> events_;
  std::vector<std::string> to_delete_;
  std::vector<double> idle_since_;  // By slot.
  std::int64_t records_left_ = 0, ticks_ = 0;
  double began_, searcher_free_at_ = 0;
  std::optional<double> deadline_;
  std::optional<Closing> closing_;
};

}  // namespace hpsweep::simulator

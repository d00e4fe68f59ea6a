#pragma once

#include "sweep/control/coordinator.hpp"
#include "sweep/control/relay.hpp"
#include "tests/sweep/simulator/job_ranks.hpp"

namespace hpsweep::simulator {

class Task;

// Jobs that come and go on one sweep, and the directory that they share.
class Array {
 public:
  explicit Array(World& whole) : world(whole) {}
  ~Array();

  // Each job is requeued until it has nothing left to do.
  const History& run();

  // A file of lines, which its reader may see late.
  template <class Line>
  struct Mailbox {
    std::deque<std::pair<double, Line>> lines;
  };
  struct Connection {
    int term = 0;
    std::string job;
    Mailbox<ToLeader> to_leader;
    Mailbox<Orders> to_job;
    bool deleted = false;
  };

  void at(double time, Then then) { events_.emplace(time, std::move(then)); }
  void submit(double delay);
  void append(const Record& record);
  [[nodiscard]] bool others_are_at_work(const Task& asking) const;
  // Whether the job of that name has given a leader cause to take it for dead.
  [[nodiscard]] bool has_been_silent(const std::string& name) const;
  // Whether the journal has jobs at work, and they have all been killed.
  [[nodiscard]] bool only_the_dead_remain() const;

  World& world;
  History history{world.config.objective};
  struct {
    const Task* owner = nullptr;
    int term = 0;
    double heartbeat = 0;
  } lock;
  std::vector<std::shared_ptr<Connection>> new_connections;
  std::map<std::string, const Task*> names;

 private:
  Fate draw_fate();

  std::multimap<double, Then> events_;
  std::vector<std::unique_ptr<Task>> tasks_;
  int submitted_ = 0;
};

// One job: what launcher/leader does as a follower and as the leader, around the real Relay and the
// real Coordinator.
class Task final : public JobRanks {
 public:
  Task(Array& array, bool has_hazards, Fate fate);

  void at(double time, Then then) override;
  [[nodiscard]] const History& history() const override { return array_.history; }
  [[nodiscard]] double awake() const override { return world.now - began_ - frozen_seconds_; }
  [[nodiscard]] bool has_bad_rank() const override { return has_bad_slot_; }

  [[nodiscard]] bool is_at_work() const {
    return !has_gone_ && relay_.has_joined() && world.now >= frozen_until_;
  }
  [[nodiscard]] bool has_gone() const { return has_gone_; }
  [[nodiscard]] bool has_been_silent() const { return has_gone_ || frozen_seconds_ > 10; }

 private:
  struct Follower {
    std::shared_ptr<Array::Connection> connection;
    double due_at = 0;
  };
  struct Lead {
    explicit Lead(const Config& config) : study(config), searcher(config.make_searcher()) {}

    Study study;
    Coordinator coordinator{study};
    std::unique_ptr<Searcher> searcher;
    int term = 0;
    std::vector<std::string> spared;
    std::map<std::string, Follower> followers;
    // These two wait for the journal's sync.
    std::vector<std::pair<std::shared_ptr<Array::Connection>, Orders>> orders;
    std::vector<std::string> to_delete;
  };

  void to_coordinator(event::Message message) override;
  [[nodiscard]] Time now() const { return {awake(), world.now + clock_lead_}; }
  [[nodiscard]] Relay make_relay();
  std::string new_name();
  template <class Line>
  void write(Array::Mailbox<Line>& mailbox, Line line);

  void step();
  void strike();
  void die();
  void check_slots();
  void follow();
  void read_orders();
  void take_lead();
  void lead();
  bool still_leads();
  void handle(const Event& event);
  void sync();
  void leave(const Closing& closing);
  void go(bool requeues);

  Array& array_;
  Fate fate_;
  int largest_slots_;
  double began_, clock_lead_;
  double frozen_until_ = 0, frozen_seconds_ = 0, read_at_ = 0, trained_at_ = 0;
  bool has_gone_ = false, is_excused_ = false, loses_power_ = false;
  std::optional<double> deadline_;
  Relay relay_;
  bool has_bad_slot_;
  std::int64_t steps_ = 0, records_left_ = -1;
  std::vector<double> current_at_;  // By slot: when its run was last the trial's latest.
  int trained_in_term_;
  std::shared_ptr<Array::Connection> connection_;
  std::shared_ptr<Lead> lead_;
};

}  // namespace hpsweep::simulator

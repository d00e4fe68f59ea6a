#pragma once

#include <set>

#include "sweep/control/coordinator.hpp"
#include "tests/sweep/simulator/job_ranks.hpp"

namespace hpsweep::simulator {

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
  [[nodiscard]] bool has_bad_rank() const override { return has_bad_slot_; }

 private:
  void to_coordinator(event::Message message) override { handle(message); }
  void handle(const Event& event);
  void act_on(const Effects& effects);
  bool append(const std::vector<Record>& records);
  void wait_for_disk(const Effects& effects);
  void sync();
  void check_slots();
  void tick();
  void strike();

  Fate fate_;
  bool has_bad_slot_ = false, struck_ = false, journal_is_whole_ = true;
  int largest_slots_;
  Study study_;
  Coordinator coordinator_{study_};
  std::unique_ptr<Searcher> searcher_;

  std::multimap<double, Then> events_;
  std::vector<std::string> to_delete_;  // Once the journal is synced.
  bool is_syncing_ = false;
  std::optional<std::deque<Event>> backlog_;  // While the leader waits for the disk.
  std::set<int> broken_ranks_;                // As far as the coordinator has been told.
  std::vector<double> idle_since_;            // By slot.
  std::int64_t records_left_ = 0, ticks_ = 0;
  double began_, searcher_free_at_ = 0;
  std::optional<double> deadline_;
  std::optional<Closing> closing_;
};

}  // namespace hpsweep::simulator

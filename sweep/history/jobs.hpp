#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "sweep/history/records.hpp"

namespace hpsweep {

// One stay of one job in the sweep. A job that was given up and comes back has a second.
struct JobRecord {
  Joined joined;
  std::optional<Left> left;
  int code = -1;                     // As an index into History::code_versions().
  std::int64_t progress = 0;         // Its share of History::progress().
  std::optional<Stopping> stopping;  // Set once it has been told to leave.
  std::int64_t reporting_runs = 0;
  std::vector<TrialId> early_failures;  // Of runs that failed before their first report.

  [[nodiscard]] bool has_slot(int slot) const {
    return slot >= joined.first_slot && slot < joined.first_slot + joined.slots;
  }
};

// "job 123", "job 123_4" for an array's task, or "the job on n1".
std::string job_label(const Joined& job);

// The jobs of a sweep, as its journal has them. A job is present from joining until it has left.
class Jobs {
 public:
  void on(const Launched& record);
  void on(const Allocated& record);
  void on(const Joined& record);
  void on(const Led& record);
  void on(const Left& record);
  void on(const Closed& record);
  void on(const Stopping& record);

  // In the order in which they joined.
  [[nodiscard]] const std::vector<JobRecord>& all() const { return jobs_; }
  JobRecord* edit(int index) { return index < 0 ? nullptr : &jobs_[index]; }
  // The jobs since the latest launch, which is when the sweep last started with no job present.
  [[nodiscard]] std::span<const JobRecord> of_launch() const {
    return std::span(jobs_).subspan(first_of_launch_);
  }

  [[nodiscard]] std::vector<const JobRecord*> present() const;
  // Null unless a job of that name is present.
  [[nodiscard]] const JobRecord* find(const std::string& name) const;
  // The index of the present job that has the slot, or -1.
  [[nodiscard]] int with_slot(int slot) const;
  [[nodiscard]] const std::string& leader() const { return leader_; }
  // The job that leads, or that led last. There must have been a launch.
  [[nodiscard]] const JobRecord& latest_leader() const;
  [[nodiscard]] int slots() const { return slots_; }
  // The lowest number from which `count` slots are free.
  [[nodiscard]] int first_free_slot(int count) const;
  // Whether a task of that SLURM array has ever joined.
  [[nodiscard]] bool knows_array(const std::string& array) const;
  // Why no further task of that array is to start, if none is.
  [[nodiscard]] const Stopping* stop_of(const std::string& array) const;
  // Those that have not been stopped, and so may have tasks in the queue.
  [[nodiscard]] std::set<std::string> open_arrays() const;

 private:
  void add(const Joined& job);
  void end_all(Left left);

  std::vector<JobRecord> jobs_;
  std::map<int, int> present_;  // Indices, by first slot.
  std::map<std::string, Stopping> stopped_arrays_;
  std::size_t first_of_launch_ = 0;
  std::string leader_;
  int slots_ = 0;
  bool awaits_name_ = false;  // The latest job is known only from its Launched.
};

}  // namespace hpsweep

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sweep/history/records.hpp"
#include "sweep/history/trial_record.hpp"

namespace hpsweep {

// One stay of one job in the sweep. A job that was given up and comes back has a second.
struct JobRecord {
  Joined joined;
  std::optional<Left> left;
  int code = -1;                     // As an index into Jobs::code_versions().
  std::int64_t progress = 0;         // Its share of Jobs::progress().
  std::optional<Stopping> stopping;  // Set once it has been told to leave.
  std::int64_t reporting_runs = 0;
  std::vector<TrialId> early_failures;  // Of runs that failed before their first report.

  [[nodiscard]] bool has_slot(int slot) const {
    return slot >= joined.first_slot && slot < joined.first_slot + joined.slots;
  }
};

// "job 123", "job 123_4" for an array's task, or "the job on n1".
std::string job_label(const Joined& job);

// "4 slots", or where they overlap, "slots of 1, 2 or 4 ranks".
std::string slots_text(const Joined& job);

// An amount in each unit of sweep.budget.
struct Resources {
  double time = 0, cores = 0, gpus = 0;

  void add(const Resources& rate, double seconds) {
    time += rate.time * seconds;
    cores += rate.cores * seconds;
    gpus += rate.gpus * seconds;
  }
};

// The launches and jobs of a sweep, as its journal has them. A job is present from joining until it
// has left.
class Jobs {
 public:
  void on(const Launched& record);
  void on(const Allocated& record);
  void on(const Joined& record);
  void on(const Led& record);
  void on(const Left& record);
  void on(const Closed& record);
  void on(const Found& record) { findings_.push_back(record); }
  // These two take the records that name no trial.
  void on(const Stopping& record);
  void on(const Versioned& record);
  // These two take the trial as it was before the record.
  void on(const Reported& record, const TrialRecord& trial);
  void on(const Ended& record, const TrialRecord& trial);
  void advance_clock(double time);
  void count_progress(const TrialRecord& trial);
  // Returns its index in code_versions().
  int add_code_version(const CodeVersion& code);

  [[nodiscard]] const std::optional<Launched>& last_launch() const { return last_launch_; }
  // The latest request since the launch for all jobs to stop.
  [[nodiscard]] const std::optional<Stopping>& stopping() const { return stopping_; }
  // Nothing if the last launch is still running, or was killed.
  [[nodiscard]] const std::optional<Closed>& closed() const { return closed_; }
  // Of the latest launch.
  [[nodiscard]] const std::vector<Found>& findings() const { return findings_; }
  // In order of first appearance.
  [[nodiscard]] const std::vector<CodeVersion>& code_versions() const { return code_versions_; }
  // Null if the release that ran the trial did not record that.
  [[nodiscard]] const CodeVersion* code_of(const TrialRecord& trial) const {
    return trial.code < 0 ? nullptr : &code_versions_[trial.code];
  }
  // The time of the latest record that has one.
  [[nodiscard]] double latest_time() const { return latest_time_; }
  // Each job's capacity times how long it was there, up to latest_time().
  [[nodiscard]] double slot_seconds() const { return slot_seconds_; }
  // The seconds, core-seconds and GPU-seconds of all jobs up to latest_time().
  [[nodiscard]] const Resources& used() const { return used_; }
  // The part of used().time in which the only job there was getting ready.
  [[nodiscard]] double startup_seconds() const { return startup_seconds_; }
  // What the present jobs add to that in a second.
  [[nodiscard]] const Resources& held() const { return held_; }
  // Grows with every step that a resume will not have to take again.
  [[nodiscard]] std::int64_t progress() const { return progress_; }

  // In the order in which they joined.
  [[nodiscard]] const std::vector<JobRecord>& all() const { return jobs_; }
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
  // How many trials of the smallest size the present jobs can run at once.
  [[nodiscard]] int slots() const { return static_cast<int>(capacity_); }
  [[nodiscard]] double capacity() const { return capacity_; }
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
  void count_held();

  std::vector<JobRecord> jobs_;
  std::map<int, int> present_;  // Indices, by first slot.
  std::map<std::string, Stopping> stopped_arrays_;
  std::size_t first_of_launch_ = 0;
  std::string leader_;
  double capacity_ = 0;
  bool awaits_name_ = false;  // The latest job is known only from its Launched.

  std::optional<Launched> last_launch_;
  std::optional<Stopping> stopping_;
  std::optional<Closed> closed_;
  std::vector<Found> findings_;
  std::vector<CodeVersion> code_versions_;
  double latest_time_ = 0, slot_seconds_ = 0;
  Resources used_, held_;
  double startup_seconds_ = 0;
  std::int64_t progress_ = 0;
};

}  // namespace hpsweep

#pragma once

#include <list>
#include <memory>
#include <ranges>
#include <set>
#include <string>

#include <algorithm>
#include "sweep/control/job_state.hpp"
#include "sweep/control/outbox.hpp"
#include "sweep/control/runs.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// The jobs that work on the sweep: it admits them with the runs that they have, winds them down,
// and gives up those that fall silent. Departures decides when a job leaves in good order.
class Membership {
 public:
  Membership(Study& study, Runs& runs, Outbox& outbox)
      : study_(study), history_(study.history()), runs_(runs), outbox_(outbox) {}

  // The first call. Throws if the job may not take part.
  JobState& lead(const event::Launch& launch, Time now);
  // Null if the job is refused. A job that offers its slots again replaces its earlier self.
  JobState* admit(const Offer& offer, Time now);

  void wind_down(JobState& job, Closing closing);
  // Winds all jobs down, because of `error`, or else because the user has asked.
  void stop_sweep(std::string error);
  // Tells the jobs and the study how long sweep.budget lasts with the jobs that are there now.
  void count_budget(Time now);
  // Winds the job down if ranks of it are frozen, or if its time limit is near.
  void check_health(JobState& job, Time now);

  // The disk has stalled, so for that long no job is given up for its silence.
  void excuse_silence(double seconds, Time now) {
    excused_until_ = std::max(excused_until_, now.awake + seconds);
  }
  // Returns true if the job has been silent for too long, and is now given up.
  bool lose_if_silent(const JobState& job, Time now);
  // The same for the jobs that have never offered their slots to this leader.
  void lose_absent_jobs(Time now);
  // The job's trials continue elsewhere. `why` follows the job's name in the warning.
  void lose_job(const std::string& name, const std::string& why, Time now);
  // Until this call, a job that has left stays among jobs(), so that references to it stay valid.
  void drop_departed();

  // The leading job is the last.
  [[nodiscard]] auto jobs() { return std::views::all(jobs_); }
  [[nodiscard]] const std::list<JobState>& jobs() const { return jobs_; }
  // These are null if there is no such job.
  [[nodiscard]] JobState* leader() { return jobs_.empty() ? nullptr : &jobs_.back(); }
  [[nodiscard]] JobState* find(const std::string& name);
  [[nodiscard]] int training() const;
  // Whether a job that the journal has as present has yet to offer its slots to this leader.
  [[nodiscard]] bool awaits_jobs() const { return !awaited_.empty(); }
  // The running trials of those jobs.
  [[nodiscard]] const std::set<TrialId>& unannounced() const { return unannounced_; }

 private:
  JobState& add(const Offer& offer, Time now);
  [[nodiscard]] std::shared_ptr<const Config> config_of(const Offer& offer) const;
  void record_joining(const Offer& offer, const Config& config, Time now);
  void await_return(const std::string& name);
  void lose_ranks(JobState& job, const std::vector<int>& ranks, Time now);

  Study& study_;
  const History& history_;
  Runs& runs_;
  Outbox& outbox_;

  std::list<JobState> jobs_;
  std::set<std::string> awaited_;
  std::set<TrialId> unannounced_;
  double led_since_ = 0, excused_until_ = 0;
  bool own_config_differs_ = false;  // From that of the launch, in what belongs to a job.
};

}  // namespace hpsweep

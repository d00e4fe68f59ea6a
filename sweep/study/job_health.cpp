#include "sweep/study/job_health.hpp"

#include <cmath>

namespace hpsweep {

bool seems_broken(const Jobs& jobs, const JobRecord& job) {
  constexpr std::size_t least_failures = 3;
  if (job.reporting_runs > 0 || job.early_failures.size() < least_failures) return false;
  double reported = 0, failed = 0;
  for (const JobRecord& other : jobs.all()) {
    if (other.reporting_runs == 0) continue;
    reported += static_cast<double>(other.reporting_runs);
    failed += static_cast<double>(other.early_failures.size());
  }
  // Laplace's rule of succession.
  const double chance_of_failure = (failed + 1) / (reported + failed + 2);
  const double by_chance = std::pow(chance_of_failure, job.early_failures.size());
  return reported > 0 && by_chance < (jobs.present().size() > 1 ? 0.05 : 0.001);
}

std::vector<TrialId> victims_of_departed_jobs(const History& history) {
  std::vector<TrialId> victims;
  const std::vector<JobRecord>& jobs = history.jobs().all();
  for (int index = 0; index < std::ssize(jobs); ++index) {
    const JobRecord& job = jobs[index];
    if (!job.left || job.reporting_runs > 0) continue;
    for (const TrialId id : job.early_failures) {
      const TrialRecord& trial = history[id];
      // Or a bad configuration could go from one short job to the next without end.
      if (trial.state == TrialState::failed && trial.job == index && !trial.was_reopened)
        victims.push_back(id);
    }
  }
  return victims;
}

}  // namespace hpsweep

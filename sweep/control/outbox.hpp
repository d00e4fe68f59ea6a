#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "sweep/control/events.hpp"
#include "sweep/control/job_state.hpp"

namespace hpsweep {

// Gathers the effects of the present event, and gives each to the job that has to carry it out.
class Outbox {
 public:
  Orders& to(const JobState& job) { return job.leads() ? effects_ : to_other(job.name()); }
  Orders& to_leader() { return effects_; }
  Orders& to_other(const std::string& job) { return effects_.to_jobs[job]; }

  // Notices and findings go to the leader's console.
  void notify(Notice::Kind kind, std::string text, TrialId trial = -1);
  void warn_once(const std::string& text);
  void find(Found finding) { effects_.findings.push_back(std::move(finding)); }
  // The job also gets the notices and findings of the step, and it alone gets the lines for logs.
  void on_behalf_of(const JobState& job, const std::function<void()>& step);

  void delete_checkpoint(std::string file) { effects_.files_to_delete.push_back(std::move(file)); }
  void disconnect(std::string job) { effects_.lost_jobs.push_back(std::move(job)); }

  [[nodiscard]] const std::vector<Found>& findings() const { return effects_.findings; }
  Effects take() { return std::exchange(effects_, {}); }

 private:
  Effects effects_;
  std::set<std::string> warnings_given_;
};

}  // namespace hpsweep

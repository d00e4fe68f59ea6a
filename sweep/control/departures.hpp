#pragma once

#include <functional>
#include <optional>

#include "sweep/control/advice.hpp"
#include "sweep/control/dispatcher.hpp"
#include "sweep/control/membership.hpp"
#include "sweep/control/outbox.hpp"
#include "sweep/control/runs.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Decides when a job leaves the sweep, and sends it away. The last one to leave closes the sweep.
class Departures {
 public:
  Departures(Study& study, Membership& membership, Dispatcher& dispatcher, Runs& runs,
             Advice& advice, Outbox& outbox);

  // Sends away each job that has nothing left to do, or no time to do it in.
  void dismiss_jobs(Time now);
  void leave(JobState& job, Closing closing, Time now);
  // Sends every job away at once, and keeps those that are in the queue from starting.
  void fail_all(const Closing& closing, Time now);
  // Does a step for a job that has not left. If the step throws an Error for a job that does not
  // lead, that job fails and the sweep goes on.
  void serve(JobState& job, Time now, const std::function<void()>& step);

 private:
  std::optional<Closing> reason_to_give_up(Time now);
  std::optional<Closing> reason_to_leave(JobState& job, Time now);
  std::optional<Closing> reason_to_leave_others(JobState& job, Time now);
  [[nodiscard]] std::optional<Closing> reason_while_winding_down(const JobState& job,
                                                                 Time now) const;
  [[nodiscard]] bool has_weights_to_save(const JobState& job) const;
  [[nodiscard]] bool has_work_for(const JobState& job) const;
  [[nodiscard]] Closing other_ranks_are_needed() const;
  [[nodiscard]] bool any_job_will_train(Time now) const;
  [[nodiscard]] bool sees_others_to_their_end(const JobState& leader, Time now) const;
  [[nodiscard]] bool trials_may_be_orphaned(Time now) const;
  [[nodiscard]] bool others_may_leave_work(const JobState& job, double idle_since) const;

  Study& study_;
  const History& history_;
  Membership& membership_;
  Dispatcher& dispatcher_;
  Runs& runs_;
  Advice& advice_;
  Outbox& outbox_;
};

}  // namespace hpsweep

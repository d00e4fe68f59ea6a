#pragma once

#include "sweep/control/membership.hpp"
#include "sweep/control/outbox.hpp"
#include "sweep/control/pace.hpp"
#include "sweep/control/runs.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Matches the study's work with the free slots of all jobs, and keeps the searcher ahead of them.
class Dispatcher {
 public:
  Dispatcher(Study& study, Membership& membership, Runs& runs, Pace& pace, Outbox& outbox)
      : study_(study), membership_(membership), runs_(runs), pace_(pace), outbox_(outbox) {}

  // What one idle slot cannot have, the next of that size cannot have either, unless it is a trial
  // that has failed on a suspect slot. So it is nearly always enough to ask for the first of them.
  enum class Search { until_no_work, every_slot };
  void dispatch(Search search, Time now);
  void take(const Suggested& suggested);

  // Whether a slot of the job is about to get work, without anything else having to happen.
  [[nodiscard]] bool will_train(const JobState& job, Time now) const;

 private:
  // Both return how many suggestions the job could use.
  int fill_alike(JobState& job, Search search, TimeLeft left, Time now);
  int pack(JobState& job, Search search, TimeLeft left, Time now);
  [[nodiscard]] int suggestions_ahead() const;

  Study& study_;
  Membership& membership_;
  Runs& runs_;
  Pace& pace_;
  Outbox& outbox_;
  int size_without_work_ = 0;  // In the present dispatch.
};

}  // namespace hpsweep

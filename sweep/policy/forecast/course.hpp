#pragma once

#include <map>
#include <vector>

#include "sweep/history/ranking.hpp"

// What the scheduler `auto` tells the model on the search thread.
namespace hpsweep {

struct Outlook;

// A trial's losses at the rungs that it has passed.
struct Course {
  TrialState state = TrialState::running;
  std::size_t first_rung = 0;  // The rungs before it came before the trial's first report.
  std::vector<Losses> readings;

  [[nodiscard]] std::size_t rungs_passed() const { return first_rung + readings.size(); }
};

struct CourseNews {
  // The share of a full training at each rung. Empty until a trial's length is known.
  std::vector<double> rungs;
  std::vector<double> spent;  // By rung: the full trainings that all trials have spent to pass it.
  double starting_cost = 0;   // Of a trial, in full trainings.
  std::map<TrialId, Course> courses;  // Those that have changed.
  std::vector<TrialId> audits;        // Future trials that will not be stopped.
  Params group;  // With sweep.group_by, the values of the one group that all this is of.
};

}  // namespace hpsweep

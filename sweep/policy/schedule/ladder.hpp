#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "sweep/policy/forecast/course.hpp"

namespace hpsweep {

// The rungs of the scheduler `auto`, as shares of a full training, from a hundredth to the whole.
// They are moved onto the reports of a trial whose first report is at `first_share`.
std::vector<double> ladder_for(double first_share);

// One trial's way up a ladder. It turns reports at any intervals into readings at the rungs.
class Ascent {
 public:
  // With `takes_best`, a reading is the best of the reports so far. Returns whether the report has
  // passed a rung.
  bool advance(const std::vector<double>& rungs, double share, Losses losses, bool takes_best);

  [[nodiscard]] const Course& course() const { return course_; }
  [[nodiscard]] double share() const { return share_; }
  // At the latest report.
  [[nodiscard]] const std::optional<Losses>& losses() const { return losses_; }

 private:
  Course course_;
  double share_ = 0;
  std::optional<Losses> losses_;
};

}  // namespace hpsweep

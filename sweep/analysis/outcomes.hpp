#pragma once

#include <optional>
#include <vector>

#include "sweep/history/history.hpp"

// The loss that each trial had, or would have had, at the end of its training.
namespace hpsweep {

struct Outcome {
  TrialId trial = 0;
  double loss = 0;
  double known_up_to = INFINITY;  // If the loss is an estimate, the progress that it was made from.
};

// Of the group's trials that have a score and are not training, those known furthest first. A trial
// that was cut short gets an estimate, from how the others went on from there. Nothing if the
// estimates would be too uncertain, as when the order of the trials changes while they train.
std::optional<std::vector<Outcome>> final_outcomes(const History& history, int group);

// The loss above which one of these counts as diverged.
double outlier_fence(std::vector<double> losses);

}  // namespace hpsweep

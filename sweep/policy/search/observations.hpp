#pragma once

#include <memory>

#include "sweep/policy/search/cube.hpp"
#include "sweep/policy/search/learning.hpp"

// The ended trials that the Gaussian processes learn from.
namespace hpsweep {

struct Observation {
  Observation(const TrialRecord& trial, const Cube& cube, const Learning& learning);

  Point point;
  Standing standing;
  // Each metric's loss, and then each constraint's excess. Not finite where it is unknown.
  std::vector<double> values;
  std::vector<std::pair<double, double>> curve;  // The first metric's loss, by progress.
  bool is_measured = false;                      // The curve is then a line between its points.

  [[nodiscard]] std::optional<double> loss_at(double progress) const;
};

using Observations = std::vector<std::shared_ptr<const Observation>>;

// Best first.
void sort_best_first(Observations& observations);

// Keeps the best `most` / 2, and as many of the others drawn at random.
void thin_out(Observations& observations, std::size_t most, Random random);

// The first metric's loss for each; NaN for one that failed. A trial that was stopped early gets an
// estimate of its final loss: it takes the same place among the final losses of the trials that
// went further as it had among their losses at the progress where it stopped.
std::vector<double> final_losses(const Observations& observations);

}  // namespace hpsweep

#pragma once

#include "sweep/history/repeats.hpp"

namespace hpsweep {

// How far apart chance puts the means of two equally good configurations, 19 times in 20 at most.
// This is Welch's t-test. Each needs two scores.
double noise_margin(const RepeatSummary& a, const RepeatSummary& b);

// The same for two that were scored on the same folds, from the differences of their scores. This
// is the paired t-test. It needs two differences.
double paired_noise_margin(const std::vector<double>& differences);

}  // namespace hpsweep

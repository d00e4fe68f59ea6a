#pragma once

#include "sweep/history/history.hpp"

namespace hpsweep {

// How far the best trial, or with repeats the best configuration, is ahead of the second.
struct Lead {
  TrialId winner = 0, second = 0;
  double lead = 0;
  double noise = 0;  // How far apart chance puts two that are equally good, 19 times in 20.
  int rivals = 0;    // How many of the next four are within the noise, counted up to the first gap.
};

// The noise is that of the repeats, of the folds, or else of the learning curves' last epochs.
// Nothing if the trials give no estimate of it.
std::optional<Lead> lead_of_winner(const History& history, int repeats, int group = 0);

}  // namespace hpsweep

#pragma once

#include <algorithm>
#include <optional>

#include "sweep/history/records.hpp"

namespace hpsweep {

// A model that only sees the ends of the trials that it favours can never learn that it stops the
// wrong ones. So a share of the training goes to audits: trials far from the others, which are
// never stopped.
class Audits {
 public:
  // In full trainings.
  void count_training(double share) { trained_ += share; }

  // As each trial is created. The audit is a later trial, for which no point has been asked yet.
  std::optional<TrialId> plan(TrialId created, int slots) {
    constexpr double share = 0.25, free_trainings = 8;
    if (planned_ >= share * (trained_ - free_trainings)) return std::nullopt;
    ++planned_;
    return latest_ = std::max(created + 1 + slots / 2, latest_ + 1);
  }

 private:
  double trained_ = 0;
  int planned_ = 0;
  TrialId latest_ = 0;
};

}  // namespace hpsweep

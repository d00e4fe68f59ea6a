#include "sweep/study/non_savers.hpp"

#include <algorithm>
#include <cstdint>

namespace hpsweep {

bool NonSavers::holds_trials_back() const {
  if (trials_.empty() || !is_in_doubt()) return false;
  const std::int64_t enough = std::max(config_.give_up_after, 2);
  return std::ssize(trials_) >= std::min(enough, trial_budget(config_, history_));
}

bool NonSavers::blames_code() const {
  return holds_trials_back() && std::ranges::includes(trials_, history_.trials().running());
}

}  // namespace hpsweep

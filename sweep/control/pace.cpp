#include "sweep/control/pace.hpp"

namespace hpsweep {

void Pace::saw_epoch(double seconds) {
  epoch_seconds_ += seconds;
  ++epochs_;
}

void Pace::saw_run(double seconds) {
  run_seconds_ += seconds;
  ++runs_;
}

bool Pace::floods_coordinator(double now) const {
  return epoch_seconds_ < 1e-3 * epochs_ && now - reported_at_ <= 1;
}

// A suggestion that is made early misses the results that come in meanwhile. So the searcher is
// asked early only if the slots could otherwise spend half a percent of their time waiting for it.
int Pace::early_suggestions(int slots) const {
  if (slots == 1 || runs_ == 0) return 0;
  const double longest_wait = slots * suggestion_seconds_, usual_run = run_seconds_ / runs_;
  return longest_wait > usual_run / 200 ? (slots + 3) / 4 : 0;
}

}  // namespace hpsweep

#pragma once

#include <map>

#include "sweep/control/watchdog.hpp"

namespace hpsweep {

// Gives the finding `starved`, once, for the ranks of one job that wait for their CPUs.
class StarvationWatch {
 public:
  // `findings` are those of the job's allocation.
  StarvationWatch(const Config& config, const std::vector<Found>& findings);

  void rank_waited_for_cpu(int rank, double share, double now);
  std::optional<Found> take_finding(const Watchdog& ranks, double now, bool at_end);

 private:
  bool watches_;
  std::map<int, double> starved_;
  double starved_since_ = 0;
};

}  // namespace hpsweep

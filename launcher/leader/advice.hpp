#pragma once

#include "launcher/leader/watchdog.hpp"

namespace hpsweep {

// Warnings that only training can bring to light. Each is given once.
class Advice {
 public:
  Advice(const Config& config, const slurm::Plan& plan, const Watchdog& watchdog);

  void trial_returned(const Params& params, const std::vector<std::string>& unread);
  void rank_waited_for_cpu(int rank, double share, double now);

  // With `at_end`, also those that more trials might still have cleared up.
  std::optional<std::string> take_unread_warning(bool at_end);
  std::optional<slurm::Finding> take_starved_finding(double now, bool at_end);

 private:
  const Watchdog& watchdog_;
  std::map<std::string, int> times_unread_;  // Searched parameters that no trial has read yet.
  bool minds_starving_;
  std::map<int, double> starved_;
  double starved_since_ = 0;
};

}  // namespace hpsweep

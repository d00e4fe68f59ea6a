#pragma once

#include "sweep/history/history.hpp"

namespace hpsweep {

// Shell commands that carry a sweep on, with the launcher that its latest job had. They run the
// config in the sweep's directory, which has all earlier --set options in it.
class CommandLines {
 public:
  CommandLines(std::filesystem::path directory, const History& history);

  [[nodiscard]] const Config& stored_config() const { return config_; }

  [[nodiscard]] std::string retry_failed() const;
  // Two parts, between which the trial's number goes.
  [[nodiscard]] std::vector<std::string> replay() const;
  [[nodiscard]] std::string replay_top(int top, int repeats, bool fresh) const;

  // These three also raise the limit that has ended the sweep. They are empty if the config would
  // be refused with the change, or if no new trial could run.
  [[nodiscard]] std::string search_on() const;
  [[nodiscard]] std::string change_space(const std::vector<std::string>& assignments) const;
  [[nodiscard]] std::string share_gpus(double share) const;

 private:
  [[nodiscard]] bool uses_sbatch() const { return !job_.job.empty() && !config_.slurm.empty(); }
  [[nodiscard]] std::vector<std::string> replay_around(int ranks) const;
  [[nodiscard]] std::string program(int ranks, const std::string& command = "") const;
  [[nodiscard]] std::string resume(const std::string& flags, int ranks) const;
  [[nodiscard]] std::string resume_with_changes(std::vector<std::string> assignments,
                                                std::string flags, int ranks) const;
  [[nodiscard]] bool has_all_trials() const;

  std::filesystem::path directory_;
  const History& history_;
  const Joined& job_;
  Config config_;
};

}  // namespace hpsweep

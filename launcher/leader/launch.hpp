#pragma once

#include "launcher/leader/leader.hpp"

namespace hpsweep {

// One job's part in a sweep, on rank 0, from opening the directory to the summary. With --join the
// job follows while another leads.
class Launch {
 public:
  // Takes the lead if it can. `started` is when the program began, in steady seconds.
  Launch(World& world, const Config& config, const std::string& config_text,
         const slurm::Plan& plan, const LaunchOptions& options, double started);

  struct End {
    ExitStatus status = ExitStatus::done;
    bool ranks_lost = false;
  };
  // Returns when all is written, and the ranks have been told to leave.
  End run(Monitor& monitor);

 private:
  Closing take_part();
  void wait_a_moment();
  void attempt(const std::function<void()>& step);
  void dismiss_ranks();
  ExitStatus announce(const Usage& usage);

  JobContext job_;
  std::optional<Leader> leader_;
  Closing closing_;
};

}  // namespace hpsweep

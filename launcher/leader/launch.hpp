#pragma once

#include "launcher/leader/coordinator.hpp"
#include "launcher/views/results.hpp"
#include "launcher/views/tensorboard.hpp"

namespace hpsweep {

struct LaunchOptions {
  bool fresh = false, retry_failed = false;
};

// One launch of a sweep on rank 0, from opening its directory to the summary.
class Launch {
 public:
  // Takes the directory, and journals the launch. `started` is the program's, in steady seconds.
  Launch(const Config& config, const std::string& config_text, const slurm::Plan& plan,
         const LaunchOptions& options, double started);

  struct End {
    ExitStatus status = ExitStatus::done;
    bool ranks_lost = false;
  };
  // Returns when all is written, and the ranks have been told to leave.
  End run(World& world, Monitor& monitor);

 private:
  void blame_crashes();
  void refresh_files(bool news);
  void close(Transport& transport, Closing& closing);
  void await(Transport& transport, BackgroundQueue& writer, std::string_view what,
             double seconds = 600);
  void dismiss_ranks(Transport& transport, Closing& closing);
  ExitStatus announce(const Closing& closing, const Usage& usage);

  const slurm::Plan& plan_;
  Study study_;
  Console console_;
  std::optional<SweepDirectory> directory_;
  Logs logs_;
  Results results_;
  std::optional<TensorBoard> tensorboard_;
  Watchdog watchdog_;
  std::optional<double> deadline_;
  bool warned_of_tables_ = false;
};

}  // namespace hpsweep

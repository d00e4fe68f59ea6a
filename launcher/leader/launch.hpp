#pragma once

#include "launcher/leader/search_service.hpp"
#include "launcher/leader/transport.hpp"
#include "launcher/store/directory.hpp"
#include "launcher/views/views.hpp"
#include "sweep/control/coordinator.hpp"

namespace hpsweep {

struct LaunchOptions {
  bool fresh = false, retry_failed = false;
};

// One launch of a sweep on rank 0, from opening its directory to the summary. It is the event loop
// around the coordinator: it turns what happens into events, and carries out their effects.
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
  void handle(const Event& event);
  void poll_messages();
  void tick();
  void take_additions();
  // The first failure stands.
  void attempt(const std::function<void()>& step);

  void write_results();
  void await(BackgroundQueue& writer, std::string_view what, double seconds = 600);
  void dismiss_ranks();
  ExitStatus announce();

  const slurm::Plan& plan_;
  Study study_;
  std::optional<SweepDirectory> directory_;
  Views views_;
  Coordinator coordinator_;
  std::optional<Transport> transport_;
  std::optional<SearchService> search_;
  std::optional<Closing> closing_;
  bool journal_is_whole_ = true;
  double ticked_at_ = 0, looked_for_requests_at_ = 0, looked_for_additions_at_ = 0,
         published_at_ = 0;
};

}  // namespace hpsweep

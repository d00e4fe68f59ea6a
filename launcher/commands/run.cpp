#include <thread>

#include "launcher/commands/commands.hpp"
#include "launcher/coordination/launch.hpp"
#include "launcher/process/sentinel.hpp"
#include "launcher/process/streams.hpp"
#include "launcher/startup/job.hpp"
#include "launcher/training/worker.hpp"

namespace hpsweep {
namespace {

// The watch's own bound: it winds this alarm up at every tick.
void set_watch_alarm(const Seat& seat) {
  const double seconds = std::max(frozen_seconds(seat.config.trial), 30.0) + 10;
  sentinel::set_alarm(
      seconds,
      fmt::format("{} has been stuck in MPI or on the disk for {}; run the same command to resume",
                  seat.name(), duration_text(seconds)),
      ExitStatus::interrupted);
}

ExitStatus run(Job& job, const ConfigSource& source, const Arguments& arguments) {
  const bool ready = job.prepare(source);
  if (job.speaks()) {
    for (const slurm::Finding& finding : job.plan().findings)
      write_error(slurm::to_text(finding) + "\n");
  }
  if (!ready) return ExitStatus::refused;

  // These outlive this function, as a plugin that hangs does.
  Launch* launch = nullptr;
  const Config& config = job.loaded().config;
  job.roll_call().begin("opening the sweep's directory");
  job.roll_call().scatter([&] {
    if (job.world().size() > 1) write_out(slurm::placement_table(job.plan()));
    launch = new Launch(config, job.loaded().text, job.plan(),
                        {arguments.fresh, arguments.retry_failed}, job.started());
    return std::vector<std::string>(1);
  });
  Seat& seat = job.seat();
  const bool is_first = seat.placement.self.slot == 0 && seat.link.rank() == 0;
  auto* capture = new Capture(seat, config.trains_one_model() && is_first);

  sentinel::leave_signals_to_caller();
  set_watch_alarm(seat);
  if (job.runner() != nullptr) {
    seat.activity.working = true;
    std::thread(work, std::ref(seat), std::ref(*job.runner()), std::ref(*capture)).detach();
  }
  Watch watch(seat, job.runner(), *capture);
  if (launch == nullptr) {
    watch.keep();
    return ExitStatus::done;
  }
  const Launch::End end = launch->run(job.world(), watch);
  if (end.ranks_lost) Job::abort(end.status);
  return end.status;
}

}  // namespace

ExitStatus run_sweep(const ConfigSource& source, const Arguments& arguments) {
  Job& job = *new Job;
  job.run_to_exit([&] { return run(job, source, arguments); });
}

ExitStatus run_command(const Arguments& arguments) {
  return run_sweep({arguments.config, arguments.overrides}, arguments);
}

}  // namespace hpsweep

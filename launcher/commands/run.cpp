#include <thread>

#include "launcher/commands/commands.hpp"
#include "launcher/leader/launch.hpp"
#include "launcher/startup/code.hpp"
#include "launcher/startup/job.hpp"
#include "launcher/system/alarm.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/worker/worker.hpp"

namespace hpsweep {
namespace {

// Ends the process if the monitor hangs. The monitor restarts this alarm at every tick.
void set_monitor_alarm(const RankContext& context) {
  constexpr double seconds = 360;  // A file server may take five minutes to come back.
  alarm::set(
      seconds,
      fmt::format("{} has been stuck in MPI or on the disk for {}; run the same command to resume",
                  context.name(), duration_text(seconds)),
      ExitStatus::interrupted);
}

ExitStatus run(Job& job, const ConfigSource& source) {
  bool ready = false;
  try {
    ready = job.prepare(source);
  } catch (...) {
    discard_unused_snapshot(job.loaded());
    throw;
  }
  if (!ready) discard_unused_snapshot(job.loaded());
  if (job.prints()) {
    print_notes(job.loaded());
    for (const slurm::Finding& finding : job.plan().findings)
      write_error(slurm::to_text(finding) + "\n");
  }
  if (!ready) return ExitStatus::refused;

  // The launch and the capture are never deleted, since a hung plugin outlives this function.
  Launch* launch = nullptr;
  const Config& config = job.loaded().config;
  job.rendezvous().begin("opening the sweep's directory");
  job.rendezvous().scatter([&] {
    if (job.world().size() > 1) write_out(slurm::placement_table(job.plan()));
    launch = new Launch(job.world(), config, job.loaded().text, job.plan(),
                        {source.fresh, source.retry_failed, source.join}, job.started());
    return std::vector<std::string>(1);
  });
  RankContext& context = job.context();
  auto* capture = new Capture(context);

  alarm::leave_signals_to_caller();
  set_monitor_alarm(context);
  if (job.runner() != nullptr) {
    context.activity.working = true;
    std::thread(work, std::ref(context), std::ref(*job.runner()), std::ref(*capture)).detach();
  }
  Monitor monitor(context, job.runner(), *capture);
  if (launch == nullptr) {
    monitor.run();
    return ExitStatus::done;
  }
  const Launch::End end = launch->run(monitor);
  if (end.ranks_lost) Job::abort(end.status);
  return end.status;
}

}  // namespace

ExitStatus run_sweep(const ConfigSource& source) {
  Job& job = *new Job;
  job.run_to_exit([&] { return run(job, source); });
}

ExitStatus run_command(const Arguments& arguments) { return run_sweep(config_source(arguments)); }

}  // namespace hpsweep

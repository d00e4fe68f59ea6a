#include "launcher/startup/job.hpp"

#include <unistd.h>

#include <cstdlib>

#include "core/base/backoff.hpp"
#include "core/hdf5/file.hpp"
#include "launcher/system/alarm.hpp"
#include "launcher/system/batch_script_files.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/system/signals.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/system/timeouts.hpp"
#include "slurm/mpi_choice.hpp"

// How a job enters and leaves MPI. Its preparation is in preflight.cpp.
namespace hpsweep {
namespace {

bool on_one_node(slurm::Launch launch) {
  if (launch == slurm::Launch::srun) {
    return environment_variable("SLURM_STEP_NUM_NODES") == "1" &&
           !environment_variable("SLURM_HET_SIZE");
  }
  if (launch == slurm::Launch::flux) return environment_variable("FLUX_JOB_NNODES") == "1";
  if (launch != slurm::Launch::mpirun) return true;
  const auto are_equal = [](const char* here, const char* in_all) {
    return environment_variable(here) && environment_variable(here) == environment_variable(in_all);
  };
  return are_equal("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE") ||
         are_equal("MPI_LOCALNRANKS", "PMI_SIZE");
}

// MPICH may exit inside MPI_Init, with a message that names no remedy.
std::string& text_if_mpi_exits = *new std::string;

// Runs no destructor or exit handler, since a plugin may still be running.
[[noreturn]] void exit_now(ExitStatus status) {
  std::fflush(stdout);
  ::_exit(static_cast<int>(status));
}

}  // namespace

Job::Job() {
  const double timeout = startup_timeout_seconds();
  const slurm::Allocation allocation = slurm::read_allocation(environment_);
  catch_signals();
  alarm::start(allocation.has_launcher());
  alarm::set(
      timeout + (prints_ ? 0 : 3),
      fmt::format("MPI has not started on {} after {}; look for a task that never began or a node "
                  "that is down, or raise HPSWEEP_STARTUP_TIMEOUT",
                  host_name(), duration_text(timeout)),
      ExitStatus::interrupted);
  start_hdf5();
  if (slurm::needs_mpi(allocation)) {
    start_mpi(allocation);
  } else {
    world_.emplace();
  }
  use_own_python_environment();
  catch_signals();
  rendezvous_.emplace(*world_, timeout);
  if (world_->size() > 1) prints_ = world_->rank() == 0;
}

void Job::start_mpi(const slurm::Allocation& allocation) {
  const bool one_node = on_one_node(allocation.launch);
  try {
    mpi_ = load_mpi(environment_, one_node);
  } catch (const Error& error) {
    // Another node may have the library, and its ranks would wait for this one. So every rank
    // fails, and rank 0 has the time to speak first.
    if (!prints_) sleep_seconds(1);
    write_error(fmt::format("hpsweep: {}\n", error.what()));
    sleep_seconds(0.15);
    exit_now(error.status());
  }
  const MpiKind& kind = mpi_->library.kind;
  if (const auto finding = slurm::check_launcher(environment_, kind, mpi_->text())) {
    if (prints_) write_error(slurm::to_text(*finding) + "\n");
    if (finding->severity == slurm::Severity::error) {
      if (prints_) leave_status_for_batch_script(ExitStatus::refused);
      exit_after_others(ExitStatus::refused);
    }
  }
  // That is left from the srun that has started mpirun's daemons, and MPICH 5 aborts if it sees it.
  if (allocation.hydra && allocation.in_job()) ::unsetenv("PMIX_NAMESPACE");
  text_if_mpi_exits = fmt::format("hpsweep: MPI did not start. The library is {}; {}\n",
                                  mpi_->text(), slurm::launcher_remedy(environment_, kind));
  std::atexit([] { write_error(text_if_mpi_exits); });
  world_.emplace(kind, mpi_->module, one_node);
  text_if_mpi_exits.clear();
}

void Job::run_to_exit(const std::function<ExitStatus()>& body) {
  const auto say = [](const std::exception& error) {
    if (*error.what() != '\0') write_error(fmt::format("hpsweep: {}\n", error.what()));
  };
  try {
    const ExitStatus status = body();
    ranks_lost_ ? abort(status) : leave(status);
  } catch (const Refusal& refusal) {
    say(refusal);
    leave(refusal.status());
  } catch (const RanksMissing& missing) {
    say(missing);
    abort(ExitStatus::interrupted);
  } catch (const Error& error) {
    say(error);
    abort(error.status());
  } catch (const std::exception& error) {
    say(error);
    abort(ExitStatus::failed);
  }
  __builtin_unreachable();
}

void Job::abort(ExitStatus status) {
  alarm::set(5, "", status);
  restore_streams();
  sleep_seconds(0.1);  // A launcher drops the output that it has not yet passed on.
  World::abort(static_cast<int>(status));
}

void Job::leave(ExitStatus status) {
  constexpr double timeout_seconds = 30;
  alarm::set(
      timeout_seconds + (prints_ ? 0 : 3),
      prints_ ? "MPI does not shut down, so a rank is frozen or gone; all results are written" : "",
      status == ExitStatus::done ? ExitStatus::interrupted : status);
  restore_streams();
  if (prints_) leave_status_for_batch_script(status);
  for (const Backoff backoff; world_->sending() && backoff.waited() < 1;) backoff.pause();
  // MPICH's mpirun loses the status of a rank that exits after the others, so under it every
  // rank exits with rank 0's status.
  const bool all_have_status = slurm::read_allocation(environment_).hydra;
  if (all_have_status)
    status = static_cast<ExitStatus>(World::value_of_rank_0(static_cast<int>(status)));
  world_->finalize();
  if (all_have_status) exit_now(status);
  exit_after_others(status);
}

// The first rank to exit with a failure gets the others killed, and a launcher then reports that
// in place of the status. So only the rank that prints exits with the status, and it exits last.
void Job::exit_after_others(ExitStatus status) const {
  if (!prints_) exit_now(ExitStatus::done);
  if (status != ExitStatus::done &&
      slurm::read_allocation(environment_).launch != slurm::Launch::none) {
    sleep_seconds(0.15);
  }
  exit_now(status);
}

}  // namespace hpsweep

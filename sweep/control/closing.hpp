#pragma once

#include <optional>
#include <string>

#include "core/base/error.hpp"
#include "sweep/history/departure.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// SLURM's SIGKILL comes 30 seconds after its SIGTERM.
constexpr double seconds_after_sigterm = 20;

// Why a job leaves the sweep.
struct Closing {
  using Kind = JobEnd;

  Kind kind = Kind::done;
  Interruption reason = Interruption::none;
  std::string detail;   // As the journal's Closed has it.
  std::string message;  // For the user, unless it is done.
  // The time limit is the only cause, so a trial that cannot save may train until that limit.
  bool only_time_is_short = false;
  bool ranks_lost = false;                 // MPI cannot be left in good order.
  ExitStatus status = ExitStatus::failed;  // If it has failed.

  void fields(auto& visit) {
    visit(kind, reason, detail, message, only_time_is_short, ranks_lost, status);
  }
};

Closing failure(std::string message, ExitStatus status = ExitStatus::failed);
Closing out_of_time(std::string message = "the time limit is near");
Closing stall(std::string detail, std::string message);
Closing closing_for(const Stopping& stopping);
Closing closing_for(const Signalled& signalled);

// How long the job may go on after the signal. A warning of the time limit sets no such bound.
std::optional<double> seconds_to_cut_off(const Signalled& signalled);

// Something has failed on the way out. The first failure stands.
void note_failure(Closing& closing, std::string message);

}  // namespace hpsweep

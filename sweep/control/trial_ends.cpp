#include "sweep/control/trial_ends.hpp"

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t longest_error = 1000;

}  // namespace

void TrialEnds::record(TrialId trial, const RunEnded& end,
                       const std::optional<Checkpoint>& resumed_from, Time now) {
  switch (end.outcome) {
    case Outcome::returned: return returned(trial, end, now);
    case Outcome::paused: return study_.paused(trial, now.wall);
    case Outcome::out_of_gpu_memory:
    case Outcome::failed: return fail(trial, end.cause, now);
    case Outcome::skipped: return skipped(trial, end.cause, now);
    case Outcome::pruned: return stop(trial, now);
    case Outcome::lost_checkpoint: return lost_checkpoint(trial, end.cause, resumed_from, now);
    case Outcome::out_of_space:
      // Its own files may have filled the sweep's disk, and have been deleted since. If the user
      // has made room and it fails again, the cause is the trial's.
      if (history_[trial].has_lacked_space) return fail(trial, end.cause, now);
      study_.note(LackedSpace{trial});
      throw OutOfSpace(fmt::format(
          "trial {} is paused, since a disk or a quota is full ({}); free some space, and run the "
          "same command again. If the trial then finds it full again, it fails",
          trial, end.cause));
    case Outcome::storage_fault: throw StorageFault(end.cause);
  }
}

void TrialEnds::fail(TrialId trial, const std::string& cause, Time now) {
  const std::string error = first_line(cause, longest_error);
  study_.failed(trial, error.empty() ? "it failed without an error message" : error, now.wall);
  tell_of_failure(trial, cause);
}

void TrialEnds::stop(TrialId trial, Time now) {
  study_.stopped(trial, now.wall);
  outbox_.notify(Notice::Kind::trial_ended, "", trial);
}

void TrialEnds::returned(TrialId trial, const RunEnded& end, Time now) {
  study_.returned(trial, now.wall);
  const TrialRecord& record = history_[trial];
  advice_.trial_returned(record, end.unread);
  if (record.failed_run == record.runs) {
    tell_of_failure(trial, record.ended() ? record.error : std::string(Ended::missing_metric));
  } else {
    outbox_.notify(Notice::Kind::trial_ended, "", trial);
  }
}

void TrialEnds::skipped(TrialId trial, const std::string& reason, Time now) {
  study_.skipped(trial, reason, now.wall);
  outbox_.notify(Notice::Kind::trial_ended, "", trial);
  const auto most_free = most_free_skips(study_.config());
  if (history_.trials().skipped_configurations() <= most_free) return;
  outbox_.warn_once(
      fmt::format("over {} trials were skipped, so further ones count towards "
                  "sweep.trials; narrow [params], or rule points out with search.require",
                  most_free));
}

void TrialEnds::lost_checkpoint(TrialId trial, const std::string& cause,
                                const std::optional<Checkpoint>& resumed_from, Time now) {
  const auto& held = history_[trial].checkpoints;
  // A slow rank may look for its checkpoint after rank 0 has replaced it with a newer one.
  if (held.empty() || held.back() != resumed_from) return study_.paused(trial, now.wall);
  study_.lost_checkpoint(trial, now.wall);
  const auto& earlier = history_[trial].checkpoints;
  const std::string note =
      fmt::format("{}; trial {} goes back to {}", cause, trial,
                  earlier.empty() ? "its start" : fmt::format("epoch {}", earlier.back().epoch));
  outbox_.notify(Notice::Kind::log, note, trial);
  outbox_.notify(Notice::Kind::trial_warning, "warning: " + note);
}

void TrialEnds::tell_of_failure(TrialId trial, const std::string& cause) {
  const char* retry = history_[trial].ended() ? "" : ", and will be tried again";
  outbox_.notify(Notice::Kind::log, fmt::format("failed{}: {}", retry, cause), trial);
  outbox_.notify(Notice::Kind::trial_warning, fmt::format("trial {} failed{}: {}", trial, retry,
                                                          first_line(cause, longest_error)));
}

}  // namespace hpsweep

#include "launcher/store/status.hpp"

#include "core/base/backoff.hpp"
#include "core/base/fields.hpp"
#include "launcher/store/mailbox.hpp"
#include "launcher/store/notes.hpp"
#include "sweep/history/spending.hpp"

namespace hpsweep {
namespace {

void add_pace(SweepStatus& status, const fs::path& directory) {
  const auto& [config, history] = status.sweep;
  const double now = status.now = status.owner ? std::max(unix_seconds() + status.owner->clock_lead,
                                                          history.jobs().latest_time())
                                               : history.jobs().latest_time();
  const Heartbeats heartbeats = status.owner ? read_heartbeats(directory) : Heartbeats{};
  double busy = 0, seconds = 0, loaded = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    seconds += trial.seconds;
    loaded += trial.loaded_seconds;
    busy += trial.loaded_seconds;
    if (trial.state != TrialState::running) continue;
    busy += trial.load * (now - trial.last_seen);
    status.running.push_back(
        {id, std::max(0.0, now - std::max(trial.last_seen,
                                          heartbeats.contains(id) ? heartbeats.at(id) : 0))});
  }
  std::ranges::stable_sort(status.running, std::greater{}, &SweepStatus::Running::silent_seconds);

  const double slots = std::max(history.jobs().capacity(), 1.0);
  const double available =
      history.jobs().slot_seconds() + slots * (now - history.jobs().latest_time());
  if (available > 0)
    status.busy_share =
        std::clamp((busy - history.trials().waited_seconds()) / available, 0.0, 1.0);
  if (config.budget) status.spent = Spending(*config.budget, history.jobs(), now).spent();
  if (!status.owner) return;
  double deadline = 0;  // Of the job that lasts longest.
  for (const JobRecord* job : history.jobs().present())
    deadline = std::max(deadline, job->joined.allocation.deadline.value_or(INFINITY));
  if (std::isfinite(deadline)) status.seconds_to_deadline = std::max(0.0, deadline - now);
  const double share = share_done(config, history);
  const auto unended = trial_budget(config, history) - history.trials().count_ended();
  const double at_once =
      std::clamp(static_cast<double>(unended) * (seconds > 0 ? loaded / seconds : 1), 1.0, slots);
  if (share > 0 && share < 1) status.seconds_left = busy * (1 - share) / share / at_once;
  status.seconds_left = sooner_end(config, history, now, status.seconds_left);
}

}  // namespace

std::optional<LockOwner> find_leader(const fs::path& directory) {
  constexpr double timeout_seconds = 2;
  for (const Backoff backoff;; sleep_seconds(0.1)) {
    // In this order, since a job deletes its files once it has the lock.
    const bool others_are_there = !list_connections(directory).empty();
    auto owner = running_owner(directory);
    if (owner || backoff.waited() > timeout_seconds || !others_are_there) return owner;
  }
}

std::optional<double> sooner_end(const Config& config, const History& history, double now,
                                 std::optional<double> seconds_for_trials) {
  // Until the trials give an estimate, a large budget would pass for one.
  if (!config.budget || (!seconds_for_trials && !config.is_open_ended())) return seconds_for_trials;
  const double seconds = std::min(seconds_for_trials.value_or(INFINITY),
                                  Spending(*config.budget, history.jobs(), now).seconds_left());
  return std::isfinite(seconds) ? std::optional(std::max(seconds, 0.0)) : std::nullopt;
}

std::string job_state(const SweepStatus& status, const JobRecord& job) {
  return job.left ? word_for(job.left->state)
                  : word_for(status.owner ? SweepState::running : SweepState::dead);
}

SweepStatus read_status(const fs::path& directory, const RecordObserver& observe) {
  // Read the lock before the journal, or a sweep that ends in between would look dead.
  auto owner = running_owner(directory);
  SweepStatus status{read_sweep(directory, observe)};
  status.sweep.config.directory = directory;  // It may have been moved.
  if (const auto& closed = status.sweep.history.jobs().closed()) {
    status.state = closed->state == JobEnd::done ? SweepState::done : SweepState::interrupted;
    status.reason = closed->reason;
    (closed->reason == Interruption::signal ? status.signal : status.error) = closed->detail;
  } else {
    status.owner = owner ? owner : find_leader(directory);
    status.state = status.owner ? SweepState::running : SweepState::dead;
    if (!status.owner) status.sweep.history.pause_running();
  }
  add_pace(status, directory);
  return status;
}

}  // namespace hpsweep

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "sweep/control/admission.hpp"
#include "sweep/control/coordinator.hpp"
#include "sweep/protocol/timeouts.hpp"

// What the coordinator does as time passes: time-outs, stalls, signals and advice.
namespace hpsweep {

void Coordinator::on(const event::Tick& /*tick*/) {
  const std::string silent = "has been silent for " + duration_text(job_silence_seconds);
  while (!awaited_.empty() && now_.awake - led_since_ > job_silence_seconds)
    lose_job(std::string(*awaited_.begin()), silent);
  for (JobState& job : jobs_) {
    if (&job != own_job_ && now_.awake - job.heard_at > job_silence_seconds) {
      lose_job(job.name, silent);
    } else {
      serve(job, [&] { check_job(job); });
    }
  }
  give_advice(false);
}

void Coordinator::check_job(JobState& job) {
  if (!job.winding_down || !job.winding_down->ranks_lost)
    lose_ranks(job, job.watchdog.frozen_ranks(job.clock));
  if (!job.deadline.has_time_for(0, now_.wall))
    wind_down(job, interruption("deadline", "", "the time limit is near"));
  for (Slot& slot : job.slots) check_timeouts(slot);
  give_advice(job, false);
}

void Coordinator::on(JobState& job, int rank, const Heartbeat& message) const {
  // Trials that are over in microseconds do wait, but only for the coordinator on their core.
  if (epoch_seconds_ >= 1e-3 * epochs_ || now_.awake - reported_at_ > 1)
    job.starvation.rank_waited_for_cpu(rank, message.starved_share, now_.awake);
  job.watchdog.take_heartbeat(rank, message);
}

void Coordinator::on(JobState& job, int rank, const GpuSampled& message) {
  if (message.trial >= history_.size()) return;  // Of a sweep that was moved aside.
  const auto excess = job.gpu_watch.take(rank, job.watchdog.name({rank}), message, now_.awake);
  Slot& slot = *job.slot_of_rank[rank];
  if (!excess || slot.state() != SlotState::running || slot.run.id != message.run_id) return;
  fail_trial(slot.run.trial, *excess);
  end_run(slot, true);
}

void Coordinator::give_advice(JobState& job, bool at_end) {
  for (const GpuUsed& used : job.gpu_watch.take_records(now_.awake, at_end)) study_.note(used);
  if (auto finding = job.starvation.take_finding(job.watchdog, now_.awake, at_end))
    effects_.findings.push_back(std::move(*finding));
  std::ranges::move(job.gpu_watch.take_findings(at_end), std::back_inserter(effects_.findings));
}

void Coordinator::give_advice(bool at_end) {
  for (const auto [number, broken] : study_.take_slot_warnings()) {
    const Slot* slot = find_slot(number);
    if (!slot) continue;
    notify(
        Notice::Kind::warning,
        fmt::format(
            broken
                ? fmt::runtime("warning: {} gets no more trials, because a trial that failed there "
                               "worked on another slot; all that failed there will run again")
                : fmt::runtime("warning: several trials in a row have failed at once on {}; it "
                               "stays idle until one of them has been tried on another slot"),
            name_of(*slot)));
    if (&slot->job != own_job_) orders(slot->job).notices.push_back(effects_.notices.back());
  }
  advice_.give(effects_, now_.awake, at_end);
  for (const Found& finding : effects_.findings) {
    if (std::ranges::count(history_.findings(), finding.code, &Found::code) == 0)
      study_.note(finding);
  }
}

std::map<TrialId, double> Coordinator::heartbeats() const {
  std::map<TrialId, double> times;
  for (const JobState& job : jobs_) {
    const double clock = &job == own_job_ ? job.clock : job.clock + now_.awake - job.heard_at;
    for (const Slot& slot : job.slots) {
      if (slot.trains())
        times[slot.run.trial] = now_.wall - job.watchdog.unheard_seconds(slot.ranks, clock);
    }
  }
  return times;
}

// A report waits for half the interval, on average. So the interval is a 400th of the time that
// the epoch has taken, once the epoch may be about to end.
double Coordinator::read_interval(const std::string& job) const {
  constexpr double shortest = 0.025, longest = 1;
  const auto found = std::ranges::find(jobs_, job, &JobState::name);
  double seconds = longest;
  if (found == jobs_.end()) return seconds;
  for (const Slot& slot : found->slots) {
    if (!slot.trains() && slot.state() != SlotState::awaiting_release) continue;
    const Run& run = slot.run;
    const double elapsed = now_.awake - run.answered_at;
    const double until_due =
        run.is_ending || !slot.trains() ? 0 : 0.8 * run.shortest_epoch_seconds - elapsed;
    seconds = std::min(
        seconds, std::max(elapsed / 400, std::min(until_due, run.shortest_epoch_seconds / 40)));
  }
  return std::max(seconds, shortest);
}

void Coordinator::check_timeouts(Slot& slot) {
  const Watchdog& watchdog = slot.job.watchdog;
  Run& run = slot.run;
  const double now = now_.awake;
  if (slot.state() == SlotState::awaiting_release && now >= run.stuck_at) {
    slot.enter(SlotState::stuck);
    notify(Notice::Kind::warning,
           fmt::format(
               "warning: {} gets no more trials for now, because trial {} still hangs there: {}",
               name_of(slot), run.trial, watchdog.describe_positions(slot.ranks)));
  }
  if (!slot.trains()) return;

  const double silent =
      std::min(watchdog.silent_seconds(slot.ranks, run.id), now - run.answered_at);
  const double stall = watchdog.stall_seconds();
  if (silent >= stall) {
    fail_trial(run.trial,
               fmt::format("stalled, with no sign of life for {} (trial.stall_timeout): {}",
                           duration_text(stall), watchdog.describe_positions(slot.ranks)));
    end_run(slot, true, 1);
  } else if (now >= run.times_out_at) {
    fail_trial(run.trial,
               fmt::format("timed out after {} (trial.timeout) on {}",
                           duration_text(*config_.trial.timeout), watchdog.name(slot.ranks)));
    end_run(slot, true);
  } else if (now >= run.stop_by) {
    study_.stopped(run.trial, now_.wall);
    notify(Notice::Kind::trial_ended, "", run.trial);
    end_run(slot, true);
  } else if (now >= run.pause_by) {
    close_slot(slot);
  } else if (!std::exchange(run.warned_of_silence, silent >= stall / 3) && run.warned_of_silence) {
    notify(Notice::Kind::trial_warning,
           fmt::format("warning: trial {} has shown no sign of life for {}, and will fail if that "
                       "lasts for {}: {}",
                       run.trial, duration_text(silent), duration_text(stall),
                       watchdog.describe_positions(slot.ranks)));
  }
}

// MPI cannot go on without these ranks. The job's other slots first get a moment to checkpoint.
void Coordinator::lose_ranks(JobState& job, const std::vector<int>& ranks) {
  if (ranks.empty()) return;
  for (const int rank : ranks) {
    if (Slot* slot = job.slot_of_rank[rank]) close_slot(*slot);
  }
  const double timeout = frozen_seconds(config_.trial);
  const std::string message = fmt::format(
      "{} {} not answered for {}: a process is frozen, or a node or the network is down",
      job.watchdog.name(ranks), ranks.size() == 1 ? "has" : "have", duration_text(timeout));
  wind_down(job, interruption("stalled", message, message));
  if (job.winding_down->reason != "stalled") notify(Notice::Kind::warning, "warning: " + message);
  job.winding_down->ranks_lost = true;
  job.deadline.cut_off_by(now_.wall + std::min(timeout, seconds_after_sigterm));
}

void Coordinator::on(const event::StopRequested& request) {
  if (!request.trial) return stop_sweep("");
  const TrialId trial = *request.trial;
  if (trial < 0 || trial >= history_.size() || history_[trial].ended()) return;
  notify(Notice::Kind::note, fmt::format("stopping trial {}, as asked", trial));
  if (history_[trial].state != TrialState::running) return study_.stopped(trial, now_.wall);
  study_.ask_to_stop(trial);
  if (unannounced_.contains(trial)) return;
  Run& run = find_slot(history_[trial].slot)->run;
  run.stop_by = std::min(run.stop_by, now_.awake + seconds_to_stop);
}

void Coordinator::on(JobState& job, int /*rank*/, const Signalled& message) {
  wind_down(job, interruption("signal", message.name, "it got " + message.name));
  if (message.name.starts_with("SIGUSR")) return;  // A warning, with minutes to spare.
  const bool at_once = message.again && message.name == "SIGINT";
  job.deadline.cut_off_by(now_.wall + (at_once ? 0 : seconds_after_sigterm));
}

void Coordinator::on(JobState& /*job*/, int /*rank*/, const SearchFailed& message) {
  stop_sweep(message.cause);
}

void Coordinator::stop_sweep(std::string error) {
  study_.note(Stopping{.error = std::move(error)});
  for (JobState& job : jobs_)
    serve(job, [&] { wind_down(job, closing_for(*history_.stopping())); });
}

void Coordinator::wind_down(JobState& job, Closing closing) {
  if (job.winding_down) {
    // The first reason stands: a SIGTERM near the deadline is SLURM's own. But the batch script
    // goes by the reason, and must not requeue a sweep that the user has stopped.
    if (closing.reason != "stop" || job.winding_down->kind == Closing::Kind::failed) return;
    closing.ranks_lost = job.winding_down->ranks_lost;
  } else {
    if (job.training > 0) {
      notify(Notice::Kind::note,
             fmt::format("{}{}; trials pause at the end of their epochs",
                         &job == own_job_ ? "" : job.label + ": ", closing.message));
    }
    for (int rank = 0; rank < std::ssize(job.slot_of_rank); ++rank)
      orders(job).to_monitors.emplace_back(rank, WindDown{});
  }
  job.winding_down = std::move(closing);
}

TimeLeft Coordinator::time_left(const JobState& job, double epoch_seconds) const {
  if (job.winding_down || !job.deadline.has_time_for(epoch_seconds, now_.wall))
    return TimeLeft::no_epoch;
  return job.deadline.has_time_for(2 * epoch_seconds, now_.wall) ? TimeLeft::plenty
                                                                 : TimeLeft::one_epoch;
}

}  // namespace hpsweep

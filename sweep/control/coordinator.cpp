#include "sweep/control/coordinator.hpp"

#include <algorithm>
#include <utility>

#include "core/base/invariant.hpp"
#include "sweep/control/admission.hpp"
#include "sweep/control/recovery.hpp"
#include "sweep/protocol/timeouts.hpp"

namespace hpsweep {

Effects Coordinator::handle(const Event& event, Time now) {
  now_ = now;
  const bool is_launch = std::holds_alternative<event::Launch>(event);
  const bool is_message = std::holds_alternative<event::Message>(event);
  try {
    if (!is_closed() || is_message) std::visit([this](const auto& held) { on(held); }, event);
    if (!is_closed() && !is_launch) {
      // Messages are frequent, and the next tick looks at every slot.
      const bool is_frequent = is_message || std::holds_alternative<event::Relayed>(event);
      if (!is_frequent) membership_.count_budget(now);
      using enum Dispatcher::Search;
      dispatcher_.dispatch(is_frequent ? until_no_work : every_slot, now);
      departures_.dismiss_jobs(now);
    }
    invariant(is_closed() || membership_.training() + std::ssize(membership_.unannounced()) ==
                                 study_.history().trials().count(TrialState::running),
              "each running trial has a slot");
  } catch (const Error& error) {
    on(event::Fatal{error.what(), error.status()});
  } catch (const std::exception& error) {
    on(event::Fatal{error.what()});
  }
  for (std::string& news : study_.changes().take_news())
    outbox_.notify(Notice::Kind::note, std::move(news));
  Effects effects = outbox_.take();
  effects.records = study_.take_records();
  if (!is_closed() && !is_launch) effects.search = study_.new_trials().take_search_request();
  return effects;
}

bool Coordinator::is_closed() const {
  const auto& jobs = membership_.jobs();
  return jobs.empty() ? launch_failed_ : jobs.back().has_left();
}

void Coordinator::on(const event::Launch& launch) {
  const History& history = study_.history();
  const bool had_ended = history.jobs().closed() &&
                         history.jobs().closed()->state == JobEnd::done &&
                         history.trials().epochs_done() > 0;
  const bool retries = asks_for_retries(launch.offer, history);
  JobState& job = membership_.lead(launch, now_);
  membership_.count_budget(now_);
  on(event::Crashed{launch.crashes});
  if (retries) study_.retry_failed();
  if (job.joins() && !had_ended) study_.retry(study_.health().victims_of_departed_jobs());
  take(job, launch.offer.batch);
}

void Coordinator::on(const event::SlotsOffered& event) {
  if (JobState* job = membership_.admit(event.offer, now_)) take(*job, event.offer.batch);
}

void Coordinator::on(const event::Message& event) {
  if (JobState* job = membership_.leader()) take(*job, event.rank, event.message);
}

void Coordinator::on(const event::Relayed& event) {
  if (JobState* job = membership_.find(event.job)) take(*job, event.batch);
}

void Coordinator::on(const event::Crashed& event) {
  const History& history = study_.history();
  for (const auto& [trial, run, cause, killed] : event.notes) {
    if (trial < 0 || trial >= history.size()) continue;
    // Several of its ranks may have left a note, and it may have failed before the job ended.
    const TrialRecord& record = history[trial];
    if (record.ended() || record.runs != run || record.failed_run == run ||
        record.killed_run == run)
      continue;
    if (record.state == TrialState::running) {
      const std::string job = history.jobs().all().at(record.job).joined.name;
      // The leading job is then about to end, and the next leader will read the note.
      if (job == membership_.leader()->name()) continue;
      membership_.lose_job(job, "has crashed", now_);
    }
    if (!killed || study_.killed(trial)) ends_.fail(trial, cause, now_);
  }
}

void Coordinator::on(const event::Tick& tick) {
  membership_.excuse_silence(excused_seconds(tick.disk_seconds), now_);
  membership_.lose_absent_jobs(now_);
  for (JobState& job : membership_.jobs()) {
    if (membership_.lose_if_silent(job, now_)) continue;
    departures_.serve(job, now_, [&] {
      membership_.check_health(job, now_);
      for (const Slot& slot : job.slots().all()) runs_.check_timeouts(job, slot, now_);
      advice_.give_on_job(job, now_, false);
    });
  }
  advice_.give_on_sweep(std::as_const(membership_).jobs(), now_, false);
}

void Coordinator::on(const event::StopRequested& request) {
  if (!request.trial) return membership_.stop_sweep("");
  const History& history = study_.history();
  const TrialId trial = *request.trial;
  if (trial < 0 || trial >= history.size() || history[trial].ended()) return;
  outbox_.notify(Notice::Kind::note, fmt::format("stopping trial {}, as asked", trial));
  if (history[trial].state != TrialState::running) return study_.stopped(trial, now_.wall);
  study_.ask_to_stop(trial);
  if (membership_.unannounced().contains(trial)) return;
  for (JobState& job : membership_.jobs()) {
    for (const Slot& slot : job.slots().all()) {
      if (slot.number == history[trial].slot) runs_.stop_soon(job, slot, now_);
    }
  }
}

void Coordinator::on(const event::Fatal& fatal) {
  if (is_closed()) return;
  Closing closing = failure(fatal.message, fatal.status);
  if (JobState* job = membership_.leader())
    return departures_.leave(*job, std::move(closing), now_);
  launch_failed_ = true;
  outbox_.to_leader().exit = std::move(closing);
}

void Coordinator::take(JobState& job, const Batch& batch) {
  job.heard(batch, now_);
  if (batch.number > 0) outbox_.to(job).acknowledged = batch.number;
  departures_.serve(job, now_, [&] {
    for (const auto& [rank, message] : batch.messages) take(job, rank, message);
  });
}

void Coordinator::take(JobState& job, int rank, const ToCoordinator& any_message) {
  const Slot* slot = job.slots().with_rank(rank);
  job.watchdog().heard_from(rank, job.clock(now_));
  const auto route = [&]<class Message>(const Message& message) {
    if constexpr (requires { on(job, rank, message); }) {
      if (!job.has_left()) on(job, rank, message);
    } else {
      invariant(slot != nullptr, "only a rank with a slot has runs");
      const Run& run = runs_.latest(*slot);
      if (slot->trains() && run.id() == message.run_id) {
        if constexpr (requires { on(run.trial(), message); }) {
          on(run.trial(), message);
        } else {
          runs_.take(job, *slot, message, now_);
        }
      } else if constexpr (std::same_as<Message, CheckpointSaved>) {
        // An earlier leader may have journalled it before the run ended.
        for (auto& file : stray_checkpoints(study_.history(), {message.checkpoint.file}))
          outbox_.delete_checkpoint(std::move(file));
      }
    }
  };
  std::visit(route, any_message);
}

void Coordinator::on(TrialId trial, const Amend& message) {
  study_.amend(trial, message.epoch, message.metrics, message.corrects);
}

void Coordinator::on(TrialId trial, const Result& message) {
  study_.note(Returned{trial, message.metrics});
  advice_.trial_gave_result(study_.history()[trial]);
}

void Coordinator::on(TrialId trial, const Curtail& message) {
  const Config& config = study_.config();
  if (curtailment(config, study_.history())) return;
  study_.note(Curtailed{trial, message.error, configuration_budget(config, study_.history())});
  if (message.error.empty())
    outbox_.notify(
        Notice::Kind::note,
        fmt::format("trial {} has stopped the study, so no further trial begins", trial));
}

void Coordinator::on(TrialId trial, const Note& message) {
  if (study_.add_notes(trial, message.notes)) return;
  outbox_.warn_once(
      fmt::format("the sweep's notes have reached the limit of {} names, so notes of "
                  "other names are left out; use the same names in every trial",
                  Study::most_note_names));
}

void Coordinator::on(TrialId /*trial*/, const EarlyMetrics& message) {
  advice_.reported_early(message.names, now_.awake);
}

void Coordinator::on(JobState& job, int rank, const SlotReleased& message) {
  runs_.release(job, *job.slots().with_rank(rank), message);
}

void Coordinator::on(JobState& job, int rank, const RankBroken& message) {
  runs_.break_rank(job, rank, message, now_);
}

void Coordinator::on(JobState& job, int rank, const Heartbeat& message) const {
  if (!pace_.floods_coordinator(now_.awake))
    job.starvation_watch().rank_waited_for_cpu(rank, message.starved_share, now_.awake);
  job.watchdog().take_heartbeat(rank, message);
}

void Coordinator::on(JobState& job, int rank, const GpuSampled& message) {
  if (message.trial >= study_.history().size()) return;  // Of a sweep that was moved aside.
  const auto excess = job.gpu_watch().take(rank, job.watchdog().name({rank}), message, now_.awake);
  const Slot& slot = *job.slots().with_rank(rank);
  if (excess && slot.state == SlotState::running && runs_.latest(slot).id() == message.run_id)
    runs_.exceed_share(job, slot, *excess, now_);
}

void Coordinator::on(JobState& job, int /*rank*/, const Signalled& message) {
  membership_.wind_down(job, closing_for(message));
  if (const auto seconds = seconds_to_cut_off(message))
    job.deadline().cut_off_by(now_.wall + *seconds);
}

void Coordinator::on(JobState& /*job*/, int /*rank*/, const SearchFailed& message) {
  membership_.stop_sweep(message.cause);
}

void Coordinator::on(JobState& /*job*/, int /*rank*/, const Halt& message) {
  departures_.fail_all(failure(message.cause, ExitStatus::bad_input), now_);
}

void Coordinator::on(JobState& /*job*/, int /*rank*/, const Warning& message) {
  outbox_.warn_once(message.text);
}

void Coordinator::on(JobState& job, int /*rank*/, const DiskIsSlow& message) {
  job.saw_slow_disk(message.seconds);
  advice_.disk_is_slow(message.seconds);
}

std::map<TrialId, double> Coordinator::heartbeats() const {
  std::map<TrialId, double> times;
  for (const JobState& job : membership_.jobs()) {
    const double clock = job.clock(now_) + job.silent_seconds(now_);
    for (const Slot& slot : job.slots().all()) {
      if (!slot.trains()) continue;
      times[runs_.latest(slot).trial()] =
          now_.wall - job.watchdog().unheard_seconds(slot.ranks, clock);
    }
  }
  return times;
}

double Coordinator::read_interval(const std::string& job) const {
  constexpr double shortest = 0.025, longest = 1;
  const auto found = std::ranges::find(membership_.jobs(), job, &JobState::name);
  if (found == membership_.jobs().end()) return longest;
  double seconds = longest;
  for (const Slot& slot : found->slots().all()) {
    if (slot.trains() || slot.state == SlotState::awaiting_release)
      seconds = std::min(seconds, runs_.latest(slot).read_interval(!slot.trains(), now_.awake));
  }
  return std::max(seconds, shortest);
}

}  // namespace hpsweep

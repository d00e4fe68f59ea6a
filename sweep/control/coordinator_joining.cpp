#include "core/base/text.hpp"
#include "sweep/control/admission.hpp"
#include "sweep/control/coordinator.hpp"
#include "sweep/history/code_changes.hpp"
#include "sweep/study/configure.hpp"
#include "sweep/study/job_health.hpp"

// How jobs come to the coordinator with the runs that they have, and how silent ones are given up.
namespace hpsweep {

void Coordinator::on(const event::Launch& launch) {
  const Offer& offer = launch.offer;
  const bool takes_over = launch.takes_over && history_.last_launch();
  // The request was for the jobs that were in the queue then, and this one may be among them.
  if (launch.was_stopped && !takes_over && history_.last_launch()) study_.note(Stopping{});
  const bool had_ended =
      history_.closed() && history_.closed()->state == "done" && history_.epochs_done() > 0;
  if (const auto refusal = reason_to_refuse(offer, history_, takes_over))
    throw Error(refusal->message, refusal->status);
  if (takes_over) {
    study_.take_over({now_.wall, offer.job.name});
    for (const JobRecord* job : history_.jobs().present()) awaited_.insert(job->joined.name);
    unannounced_ = history_.running();
  } else {
    study_.launch({now_.wall, launch.version, offer.job.host, offer.job.job, offer.job.ranks,
                   offer.job.slots, offer.config});
  }
  led_since_ = now_.awake;
  const bool retries = offer.retry_failed && !history_.jobs().knows_array(offer.job.array);
  admit(offer);
  on(event::Crashed{launch.crashes});
  if (retries) study_.retry_failed();
  if (offer.joins && !had_ended) study_.retry(victims_of_departed_jobs(history_));
  take(*own_job_, offer.batch);
}

void Coordinator::on(const event::SlotsOffered& event) {
  const Offer& offer = event.offer;
  if (auto refusal = reason_to_refuse(offer, history_, true)) {
    notify(Notice::Kind::note, job_label(offer.job) + " was refused: " + refusal->message);
    effects_.to_jobs[offer.job.name].exit = std::move(refusal);
    return;
  }
  if (offer.retry_failed && !history_.jobs().knows_array(offer.job.array)) study_.retry_failed();
  forget_runs(offer.job.name);
  take(admit(offer), offer.batch);
}

JobState& Coordinator::admit(const Offer& offer) {
  const std::string& name = offer.job.name;
  const bool is_own = own_job_ == nullptr;
  // It does not own the sweep's config, which outlives it.
  auto config = std::shared_ptr<const Config>(std::shared_ptr<void>(), &config_);
  if (!is_own && (offer.config != history_.last_launch()->config ||
                  offer.code != config_.trial.entry.code.version || own_config_differs_)) {
    Config own = read_stored_config(offer.config);
    own.trial.entry.code.version = offer.code;
    config = std::make_shared<Config>(std::move(own));
  }
  if (is_own) own_config_differs_ = offer.config != history_.last_launch()->config;

  const bool was_there = awaited_.erase(name) > 0;
  if (!was_there) {
    Joined joined = offer.job;
    joined.time = now_.wall;
    // After a launch, this record takes the place of the one job that is there.
    const bool has_launched = is_own && history_.jobs().leader().empty();
    joined.first_slot = has_launched ? 0 : history_.jobs().first_free_slot(joined.slots);
    if (offer.batch.seconds_left)
      joined.allocation.deadline = now_.wall + *offer.batch.seconds_left;
    study_.note(std::move(joined));
    if (!offer.code.hash.empty()) study_.note(Versioned{std::nullopt, offer.code});
    std::vector<Found> findings = offer.findings;
    if (const auto finding = find_code_change(*config, history_)) {
      findings.push_back(*finding);
      (is_own ? effects_ : effects_.to_jobs[name]).findings.push_back(*finding);
    }
    for (const Found& finding : findings) {
      if (has_launched || std::ranges::count(history_.findings(), finding.code, &Found::code) == 0)
        study_.note(finding);
    }
    if (!is_own) {
      notify(Notice::Kind::note, fmt::format("{} has joined with {}", job_label(offer.job),
                                             count_of(offer.job.slots, "slot")));
    }
  }

  const JobRecord record = *history_.jobs().find(name);
  JobState& job = *jobs_.emplace(is_own ? jobs_.end() : std::prev(jobs_.end()), offer,
                                 record.joined.first_slot, std::move(config), history_, now_);
  if (is_own) own_job_ = &job;
  for (int index = 0; index < std::ssize(job.slots); ++index) {
    Slot& slot = job.slots[index];
    const auto held = offer.runs.find(index);
    if (held != offer.runs.end()) adopt(slot, held->second);
    if (slot.state() == SlotState::idle) job.idle.push_back(&slot);
  }
  // The last leader started these, but its word never reached the job.
  for (const TrialId trial : std::set(unannounced_)) {
    if (!record.has_slot(history_[trial].slot)) continue;
    unannounced_.erase(trial);
    study_.paused(trial, std::min(history_[trial].last_seen, now_.wall));
  }
  // A job that is new since a stop resumes the sweep. One that was frozen through it does not.
  const auto& stopping = offer.returns && !was_there ? history_.stopping() : record.stopping;
  if (stopping) wind_down(job, closing_for(*stopping));
  return job;
}

void Coordinator::adopt(Slot& slot, const HeldRun& held) {
  last_run_id_ = std::max(last_run_id_, held.id);
  const bool goes_on = study_.can_adopt(slot.job.name, held.trial, held.run);
  if (!goes_on && held.released) return;
  if (goes_on) {
    unannounced_.erase(held.trial);
    study_.adopt({held.trial, now_.wall, slot.number, held.seconds},
                 now_.wall - held.unsaved_seconds);
  }
  begin_run(slot, {.id = held.id,
                   .trial = held.trial,
                   .resumed_from = held.resumed_from,
                   .began = now_.awake - held.seconds,
                   .adopted = true});
  if (!goes_on) return end_run(slot, true);

  const TrialRecord& trial = history_[held.trial];
  Run& run = slot.run;
  run.saves_to_skip = trial.saves - held.saves;
  if (trial.asked_to_stop) run.stop_by = now_.awake + seconds_to_stop;
  if (!trial.rows.empty()) {
    run.epoch_seconds = trial.rows.back().seconds;
    slot.job.watchdog.saw_epoch(run.epoch_seconds);
    epoch_seconds_ += run.epoch_seconds;
    ++epochs_;
  }
  if (held.released) slot.enter(SlotState::awaiting_cause);
}

void Coordinator::on(const event::Relayed& event) {
  const auto job = std::ranges::find(jobs_, event.job, &JobState::name);
  if (job != jobs_.end()) take(*job, event.batch);
}

void Coordinator::take(JobState& job, const Batch& batch) {
  job.clock = batch.clock;
  job.heard_at = now_.awake;
  if (batch.seconds_left) job.deadline.end_by(now_.wall + *batch.seconds_left);
  if (batch.seconds_to_cut_off) job.deadline.cut_off_by(now_.wall + *batch.seconds_to_cut_off);
  if (batch.number > 0) orders(job).acknowledged = batch.number;
  serve(job, [&] {
    for (const auto& [rank, message] : batch.messages) take(job, rank, message);
  });
}

// Another job is told what the step has to say, and it alone fails if the step does.
void Coordinator::serve(JobState& job, const std::function<void()>& step) {
  if (job.has_left) return;
  if (&job == own_job_) return step();
  const auto notices = std::ssize(effects_.notices), findings = std::ssize(effects_.findings);
  try {
    step();
  } catch (const Error& error) {
    if (!job.has_left) leave(job, failure(error.what(), error.status()));
  }
  for (auto notice = effects_.notices.begin() + notices; notice != effects_.notices.end();) {
    if (!notice->text.empty()) orders(job).notices.push_back(*notice);
    // A log has one writer: the job that runs the trial.
    notice = notice->kind == Notice::Kind::log ? effects_.notices.erase(notice) : notice + 1;
  }
  for (auto finding = effects_.findings.begin() + findings; finding != effects_.findings.end();
       ++finding)
    orders(job).findings.push_back(*finding);
}

// The job's trials stay running in the study, until the job announces them again or is given up.
void Coordinator::forget_runs(const std::string& name) {
  const auto job = std::ranges::find(jobs_, name, &JobState::name);
  if (job == jobs_.end() || job->has_left) return;
  for (const Slot& slot : job->slots) {
    if (slot.trains()) unannounced_.insert(slot.run.trial);
  }
  training_ -= std::exchange(job->training, 0);
  job->has_left = true;
  awaited_.insert(name);
}

void Coordinator::lose_job(const std::string& name, const std::string& why) {
  forget_runs(name);
  if (awaited_.erase(name) == 0) return;
  const JobRecord job = *history_.jobs().find(name);
  std::erase_if(unannounced_, [&](TrialId trial) { return job.has_slot(history_[trial].slot); });
  study_.leave({now_.wall, name, "dead"});
  study_.retry(victims_of_departed_jobs(history_));
  effects_.lost_jobs.push_back(name);
  notify(Notice::Kind::warning,
         fmt::format("warning: {} {}, so its trials continue in other jobs, from their checkpoints",
                     job_label(job.joined), why));
}

void Coordinator::on(const event::Crashed& event) {
  for (const auto& [trial, run, cause, killed] : event.notes) {
    if (trial < 0 || trial >= history_.size()) continue;
    // Several of its ranks may have left a note, and it may have failed before the job ended.
    const TrialRecord record = history_[trial];
    if (record.ended() || record.runs != run || record.failed_run == run ||
        record.killed_run == run)
      continue;
    if (record.state == TrialState::running) {
      const std::string job = history_.jobs().all().at(record.job).joined.name;
      if (job == own_job_->name)
        continue;  // This job is about to end, and the next will see to it.
      lose_job(job, "has crashed");
    }
    if (!killed || study_.killed(trial)) fail_trial(trial, cause);
  }
}

}  // namespace hpsweep

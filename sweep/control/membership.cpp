#include "sweep/control/membership.hpp"

#include <algorithm>
#include <utility>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "sweep/control/admission.hpp"
#include "sweep/history/code_changes.hpp"
#include "sweep/history/spending.hpp"
#include "sweep/protocol/timeouts.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

std::string silence_text() { return "has been silent for " + duration_text(job_silence_seconds); }

}  // namespace

JobState& Membership::lead(const event::Launch& launch, Time now) {
  const Offer& offer = launch.offer;
  const bool takes_over = launch.takes_over && history_.jobs().last_launch();
  // The request was for the jobs that were in the queue then, and this one may be among them.
  if (launch.was_stopped && !takes_over && history_.jobs().last_launch()) study_.note(Stopping{});
  if (const auto refusal = reason_to_refuse(offer, study_.config(), history_, takes_over))
    throw Error(refusal->message, refusal->status);
  if (takes_over) {
    study_.take_over({now.wall, offer.job.name});
    for (const JobRecord* job : history_.jobs().present()) awaited_.insert(job->joined.name);
    unannounced_ = history_.trials().running();
  } else {
    study_.launch({now.wall, launch.version, offer.job.host, offer.job.job, offer.job.ranks,
                   offer.job.slots, offer.config});
  }
  led_since_ = now.awake;
  own_config_differs_ = offer.config != history_.jobs().last_launch()->config;
  return add(offer, now);
}

JobState* Membership::admit(const Offer& offer, Time now) {
  if (auto refusal = reason_to_refuse(offer, study_.config(), history_, true)) {
    outbox_.notify(Notice::Kind::note, job_label(offer.job) + " was refused: " + refusal->message);
    outbox_.to_other(offer.job.name).exit = std::move(refusal);
    return nullptr;
  }
  if (asks_for_retries(offer, history_)) study_.retry_failed();
  await_return(offer.job.name);
  return &add(offer, now);
}

JobState& Membership::add(const Offer& offer, Time now) {
  const bool leads = jobs_.empty();
  std::shared_ptr<const Config> config = config_of(offer);
  const bool was_there = awaited_.erase(offer.job.name) > 0;
  if (!was_there) record_joining(offer, *config, now);

  const JobRecord record = *history_.jobs().find(offer.job.name);
  JobState& job = *jobs_.emplace(leads ? jobs_.end() : std::prev(jobs_.end()), offer, leads,
                                 record.joined.first_slot, std::move(config), study_, now);
  for (const Slot& slot : job.slots().all()) runs_.add_slot(slot);
  for (const auto& [index, held] : offer.runs) {
    if (runs_.adopt(job, job.slots().all().at(index), held, now)) unannounced_.erase(held.trial);
  }
  // The last leader started these, but its word never reached the job.
  for (const TrialId trial : std::set(unannounced_)) {
    if (!record.has_slot(history_[trial].slot)) continue;
    unannounced_.erase(trial);
    study_.paused(trial, std::min(history_[trial].last_seen, now.wall));
  }
  // A job that is new since a stop resumes the sweep. One that was frozen through it does not.
  const auto& stopping = offer.returns && !was_there ? history_.jobs().stopping() : record.stopping;
  if (stopping) wind_down(job, closing_for(*stopping));
  return job;
}

std::shared_ptr<const Config> Membership::config_of(const Offer& offer) const {
  const Config& leaders = study_.config();
  const bool is_the_same = offer.config == history_.jobs().last_launch()->config &&
                           !own_config_differs_ && offer.code == leaders.trial.entry.code.version;
  // This pointer owns nothing, since the study's config outlives every job.
  if (jobs_.empty() || is_the_same) return {std::shared_ptr<void>(), &leaders};
  Config own = read_stored_config(offer.config);
  own.trial.entry.code.version = offer.code;
  return std::make_shared<Config>(std::move(own));
}

void Membership::record_joining(const Offer& offer, const Config& config, Time now) {
  const bool leads = jobs_.empty();
  // After a launch, this record takes the place of the one job that is there.
  const bool has_launched = leads && history_.jobs().leader().empty();
  Joined joined = offer.job_with_sizes();
  joined.time = now.wall;
  if (offer.returns) joined.startup_seconds = 0;  // They were charged when it first joined.
  joined.first_slot = has_launched ? 0 : history_.jobs().first_free_slot(joined.slots);
  if (offer.batch.seconds_left) joined.allocation.deadline = now.wall + *offer.batch.seconds_left;
  study_.note(std::move(joined));
  if (!offer.code.hash.empty()) study_.note(Versioned{std::nullopt, offer.code});

  std::vector<Found> findings = offer.findings;
  if (const auto finding = find_code_change(config, history_)) {
    findings.push_back(*finding);
    (leads ? outbox_.to_leader() : outbox_.to_other(offer.job.name)).findings.push_back(*finding);
  }
  for (const Found& finding : findings) {
    if (has_launched ||
        std::ranges::count(history_.jobs().findings(), finding.code, &Found::code) == 0)
      study_.note(finding);
  }
  if (leads) return;
  outbox_.notify(Notice::Kind::note, fmt::format("{} has joined with {}", job_label(offer.job),
                                                 slots_text(history_.jobs().all().back().joined)));
}

void Membership::wind_down(JobState& job, Closing closing) {
  if (!job.wind_down(std::move(closing))) return;
  if (job.training() > 0) {
    outbox_.notify(Notice::Kind::note,
                   fmt::format("{}{}; trials pause at the end of their epochs",
                               job.leads() ? "" : job.label() + ": ", job.winding_down()->message));
  }
  for (int rank = 0; rank < job.ranks(); ++rank)
    outbox_.to(job).to_monitors.emplace_back(rank, WindDown{});
}

void Membership::stop_sweep(std::string error) {
  study_.note(Stopping{.error = std::move(error)});
  for (JobState& job : jobs_) {
    if (!job.has_left())
      outbox_.on_behalf_of(job, [&] { wind_down(job, closing_for(*history_.jobs().stopping())); });
  }
}

void Membership::check_health(JobState& job, Time now) {
  if (!job.has_lost_ranks()) lose_ranks(job, job.watchdog().frozen_ranks(job.clock(now)), now);
  if (job.deadline().has_time_for(0, now.wall)) return;
  const bool is_spent = job.deadline().budget_ends_first();
  wind_down(job, is_spent ? out_of_time("sweep.budget is spent") : out_of_time());
}

void Membership::count_budget(Time now) {
  if (study_.config().stop_after) study_.note_time(now.wall);
  const auto& budget = study_.config().budget;
  if (!budget || jobs_.empty()) return;
  const Spending spending(*budget, history_.jobs(), now.wall);
  const double span = spending.seconds_in_all();
  if (now.wall - history_.jobs().latest_time() >= std::clamp(span / 200, 1.0, 60.0))
    study_.note(Ticked{now.wall});
  for (JobState& job : jobs_)
    job.deadline().spend_budget_by(now.wall + spending.seconds_left(), span);
  study_.set_seconds_left(leader()->deadline().budget_seconds(now.wall));
}

// MPI cannot go on without these ranks. The job's other slots first get a moment to checkpoint.
void Membership::lose_ranks(JobState& job, const std::vector<int>& ranks, Time now) {
  if (ranks.empty()) return;
  for (const int rank : ranks) {
    if (const Slot* slot = job.slots().with_rank(rank)) runs_.close_slot(job, *slot, now);
  }
  const double timeout = frozen_seconds(study_.config().trial);
  const std::string message = fmt::format(
      "{} {} not answered for {}: a process is frozen, or a node or the network is down",
      job.watchdog().name(ranks), ranks.size() == 1 ? "has" : "have", duration_text(timeout));
  wind_down(job, stall(message, message));
  if (job.winding_down()->reason != Interruption::stalled)
    outbox_.notify(Notice::Kind::warning, "warning: " + message);
  job.note_lost_ranks();
  job.deadline().cut_off_by(now.wall + std::min(timeout, seconds_after_sigterm));
}

bool Membership::lose_if_silent(const JobState& job, Time now) {
  if (job.silent_seconds(now) <= job_silence_seconds || now.awake < excused_until_) return false;
  lose_job(job.name(), silence_text(), now);
  return true;
}

void Membership::lose_absent_jobs(Time now) {
  while (!awaited_.empty() && now.awake - led_since_ > job_silence_seconds &&
         now.awake >= excused_until_)
    lose_job(std::string(*awaited_.begin()), silence_text(), now);
}

void Membership::lose_job(const std::string& name, const std::string& why, Time now) {
  await_return(name);
  if (awaited_.erase(name) == 0) return;
  const JobRecord job = *history_.jobs().find(name);
  std::erase_if(unannounced_, [&](TrialId trial) { return job.has_slot(history_[trial].slot); });
  study_.leave({now.wall, name, JobEnd::dead});
  study_.retry(study_.health().victims_of_departed_jobs());
  outbox_.disconnect(name);
  outbox_.notify(
      Notice::Kind::warning,
      fmt::format("warning: {} {}, so its trials continue in other jobs, from their checkpoints",
                  job_label(job.joined), why));
}

// The job's trials stay running in the study, until the job announces them again or is given up.
void Membership::await_return(const std::string& name) {
  JobState* job = find(name);
  if (!job || job->has_left()) return;
  for (const Slot& slot : job->slots().all()) {
    if (slot.trains()) unannounced_.insert(runs_.latest(slot).trial());
  }
  job->leave();
  awaited_.insert(name);
}

void Membership::drop_departed() {
  jobs_.remove_if([](const JobState& job) { return job.has_left() && !job.leads(); });
}

JobState* Membership::find(const std::string& name) {
  const auto job = std::ranges::find(jobs_, name, &JobState::name);
  return job == jobs_.end() ? nullptr : &*job;
}

int Membership::training() const {
  int count = 0;
  for (const JobState& job : jobs_) count += job.training();
  return count;
}

}  // namespace hpsweep

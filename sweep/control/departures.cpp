#include "sweep/control/departures.hpp"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/base/text.hpp"
#include "sweep/history/sizes.hpp"

namespace hpsweep {
namespace {

Closing no_epoch_fits() { return out_of_time("no further epoch fits before the time limit"); }

bool is_for_budget(const JobState& job, const Closing& closing) {
  return closing.reason == Interruption::deadline && job.deadline().budget_ends_first();
}

Closing no_slot_is_left() { return stall("no slot is left", "every slot is stuck or broken"); }

Closing node_is_bad() {
  return failure(
      "trials fail in this job before their first report, but work in other jobs, so this job "
      "leaves the sweep; see their logs, and leave a bad node out with --exclude");
}

Closing code_never_saves(const Config& config, const std::set<TrialId>& trials) {
  return failure(
      fmt::format(
          "{} needs checkpoints, and trial {} makes none{}; {}, or choose a scheduler that "
          "pauses no trial, with --fresh{}",
          config.scheduler.pausing_setting(), *trials.begin(),
          trials.size() > 1 ? ", nor has any other" : "",
          config.trial.entry.kind == Entry::Kind::command
              ? "name what it saves in trial.checkpoint, and pass it {trial.resume_from}"
              : "pass its model and optimizer to trial.epochs()",
          trials.size() > 1 ? ". If other trials will save, raise sweep.give_up_after" : ""),
      ExitStatus::bad_input);
}

}  // namespace

Departures::Departures(Study& study, Membership& membership, Dispatcher& dispatcher, Runs& runs,
                       Advice& advice, Outbox& outbox)
    : study_(study),
      history_(study.history()),
      membership_(membership),
      dispatcher_(dispatcher),
      runs_(runs),
      advice_(advice),
      outbox_(outbox) {}

void Departures::dismiss_jobs(Time now) {
  membership_.drop_departed();
  if (const auto closing = reason_to_give_up(now)) return fail_all(*closing, now);
  for (JobState& job : membership_.jobs()) {
    if (auto closing = reason_to_leave(job, now))
      serve(job, now, [&] { leave(job, std::move(*closing), now); });
  }
  membership_.drop_departed();
}

void Departures::fail_all(const Closing& closing, Time now) {
  study_.note(Stopping{.error = closing.message});
  for (JobState& job : membership_.jobs()) serve(job, now, [&] { leave(job, closing, now); });
}

std::optional<Closing> Departures::reason_to_give_up(Time now) {
  // An interruption may have taken away the trial that would have reported.
  const auto is_interrupted = [](const JobState& job) {
    return job.winding_down() || job.is_out_of_time();
  };
  const bool never_saves = study_.non_savers().blames_code();
  if ((!never_saves && !study_.health().blames_code()) ||
      std::ranges::any_of(membership_.jobs(), is_interrupted) || any_job_will_train(now))
    return std::nullopt;
  const Config& config = study_.config();
  if (never_saves) return code_never_saves(config, study_.non_savers().trials());
  return failure(fmt::format(
      "gave up, as {} failed before any had reported{}; fix the cause and run again "
      "with --retry-failed, or raise sweep.give_up_after",
      count_of(config.give_up_after, "trial"), config.objective.scalar() ? "" : " every metric"));
}

bool Departures::has_work_for(const JobState& job) const {
  return study_.has_work_for(history_.jobs().find(job.name())->joined.sizes);
}

Closing Departures::other_ranks_are_needed() const {
  std::vector<std::string> waits;
  for (const SizeWait& wait :
       size_waits(study_.config().trial.sizing, history_, sizes_on_offer(history_.jobs())))
    waits.push_back(wait.summary());
  const std::string text = join(waits, ", and ");
  return {JobEnd::interrupted, Interruption::ranks, text, text};
}

bool Departures::any_job_will_train(Time now) const {
  return std::ranges::any_of(membership_.jobs(),
                             [&](const JobState& job) { return dispatcher_.will_train(job, now); });
}

// No SIGKILL comes at the budget's end, so a late epoch or a slow save need not lose a trial's
// weights.
bool Departures::has_weights_to_save(const JobState& job) const {
  return std::ranges::any_of(job.slots().all(), [&](const Slot& slot) {
    if (!slot.trains()) return false;
    const Run& run = runs_.latest(slot);
    const TrialRecord& trial = history_[run.trial()];
    const int saved = trial.checkpoints.empty() ? 0 : trial.checkpoints.back().epoch;
    return trial.is_ending() || (trial.epochs() > saved && !run.cannot_save() &&
                                 study_.checkpointing().would_keep(trial));
  });
}

std::optional<Closing> Departures::reason_to_leave(JobState& job, Time now) {
  if (job.training() > 0) {
    // The leader goes last, since it has to close the sweep.
    const bool awaits_others =
        job.leads() && history_.trials().count(TrialState::running) > job.training();
    const bool gives_up =
        job.deadline().is_past(now.wall) ||
        (job.deadline().is_over_budget(now.wall) && !has_weights_to_save(job) && !awaits_others);
    return gives_up ? job.winding_down() : std::nullopt;
  }
  const JobRecord& record = *history_.jobs().find(job.name());
  if (job.joins() && !job.winding_down() && study_.health().is_bad(record)) {
    study_.retry(std::vector(record.early_failures));
    return node_is_bad();
  }
  if (dispatcher_.will_train(job, now)) return std::nullopt;
  dispatcher_.dispatch(Dispatcher::Search::every_slot, now);
  if (membership_.training() == 0 && !membership_.awaits_jobs() && !any_job_will_train(now)) {
    // No slot is left that could show whether the suspect slots are broken.
    study_.health().clear_suspects();
    dispatcher_.dispatch(Dispatcher::Search::every_slot, now);
  }
  if (job.training() > 0 || dispatcher_.will_train(job, now)) return std::nullopt;

  if (job.has_lost_ranks()) return job.winding_down();
  if (history_.jobs().present().size() > 1) return reason_to_leave_others(job, now);
  if (!study_.has_work()) {
    const Curtailed* curtailed = curtailment(study_.config(), history_);
    return curtailed && !curtailed->error.empty() ? failure(curtailed->error) : Closing{};
  }
  // If its time were the reason, the job would be requeued with nothing to do.
  if (!has_work_for(job) && (!job.winding_down() || job.winding_down()->only_time_is_short))
    return other_ranks_are_needed();
  if (job.winding_down()) return job.winding_down();
  return job.is_out_of_time() ? no_epoch_fits() : no_slot_is_left();
}

// Jobs that started together reach their time limits together. On a slow disk, they would have no
// time left to save if each had to lead in turn.
bool Departures::sees_others_to_their_end(const JobState& leader, Time now) const {
  constexpr double about_as_soon = 120;
  // A signal can come long before the limit, and a job with this much time can well take the lead.
  constexpr double ample_seconds = 720;
  const Deadline& deadline = leader.deadline();
  const bool lacks_time =
      leader.winding_down() ? leader.winding_down()->only_time_is_short : leader.is_out_of_time();
  if (!lacks_time || !deadline.is_set() || deadline.is_past(now.wall)) return false;
  return !membership_.unannounced().empty() ||
         std::ranges::any_of(membership_.jobs(), [&](const JobState& job) {
           const double soon = deadline.training_seconds(now.wall) + about_as_soon;
           return job.training() > 0 &&
                  job.deadline().training_seconds(now.wall) < std::min(soon, ample_seconds);
         });
}

// The job trains nothing, and other jobs are there.
std::optional<Closing> Departures::reason_to_leave_others(JobState& job, Time now) {
  if (job.leads() && sees_others_to_their_end(job, now)) return std::nullopt;
  if (job.winding_down()) return reason_while_winding_down(job, now);
  if (has_work_for(job)) {
    if (job.is_out_of_time()) return no_epoch_fits();
    const auto is_broken = [&](const Slot& slot) { return study_.health().is_broken(slot.number); };
    if (std::ranges::all_of(job.slots().all(), is_broken)) return node_is_bad();
    bool has_slot = false;
    for (const Slot& slot : job.slots().all()) {
      if (is_broken(slot) || slot.state == SlotState::closed || slot.state == SlotState::stuck)
        continue;
      // The slot rests, until another slot has shown what is to blame.
      if (!study_.takes_work(slot.number, now.wall)) return std::nullopt;
      has_slot = true;
    }
    if (!has_slot) return no_slot_is_left();
  }
  if (others_may_leave_work(job, job.note_idle(now))) return std::nullopt;
  return Closing{};
}

std::optional<Closing> Departures::reason_while_winding_down(const JobState& job, Time now) const {
  const bool others_train = history_.trials().count(TrialState::running) > 0;
  const Closing& closing = *job.winding_down();
  // When all jobs are about to be killed, the others have no time for a change of leader. And at
  // the budget's end no job is requeued, so the others' death would leave the sweep open.
  const bool all_end = is_for_budget(job, closing) ||
                       std::ranges::all_of(membership_.jobs(), [](const JobState& any) {
                         return any.has_left() || any.deadline().is_cut_off();
                       });
  if (job.leads() && !job.deadline().is_past(now.wall) && others_train && all_end)
    return std::nullopt;
  const bool was_told = closing.reason == Interruption::stop || closing.kind == JobEnd::failed;
  const bool is_needed = study_.has_work() || trials_may_be_orphaned(now);
  return is_needed || (others_train && was_told) ? closing : Closing{};
}

// The job that has them may have died, and then a job that is requeued has to take them over.
bool Departures::trials_may_be_orphaned(Time now) const {
  constexpr double missed_batches_seconds = 3;
  return !membership_.unannounced().empty() ||
         std::ranges::any_of(membership_.jobs(), [&](const JobState& job) {
           return job.training() > 0 && job.silent_seconds(now) > missed_batches_seconds;
         });
}

// A job that is on its way out, or may have died, leaves its trials to those that are still there.
bool Departures::others_may_leave_work(const JobState& job, double idle_since) const {
  // The leader also waits for the idle ones, each of which would otherwise have to lead in turn.
  if (!membership_.unannounced().empty() || (job.leads() && membership_.awaits_jobs())) return true;
  return std::ranges::any_of(membership_.jobs(), [&](const JobState& other) {
    if (other.training() > 0 && other.winding_down()) return true;
    const bool is_counted_on = other.training() > 0 || (!other.has_left() && has_work_for(other));
    return &other != &job && is_counted_on && !other.is_alive_after(idle_since);
  });
}

void Departures::leave(JobState& job, Closing closing, Time now) {
  // A job that is interrupted would be requeued, with no budget to train on. But a leader that
  // cannot wait for the other jobs' trials has to come back, in case those jobs die.
  const bool others_train = history_.trials().count(TrialState::running) > job.training();
  if (is_for_budget(job, closing) && !(job.leads() && others_train))
    closing = {.reason = Interruption::budget, .ranks_lost = closing.ranks_lost};
  // A job that has not found this leader yet may be dead, and would then never close the sweep.
  const bool all_is_done = closing.kind == JobEnd::done &&
                           (!study_.has_work() || closing.reason == Interruption::budget) &&
                           !others_train;
  const bool is_last = history_.jobs().present().size() == 1 || (job.leads() && all_is_done);
  job.leave();
  closing.ranks_lost = closing.ranks_lost || job.has_lost_ranks();
  outbox_.to(job).exit = closing;
  for (const Slot& slot : job.slots().all()) {
    if (slot.trains()) runs_.cancel(job, slot, now);
  }
  advice_.give_on_job(job, now, true);
  advice_.give_on_sweep(std::as_const(membership_).jobs(), now, is_last);
  const std::string& detail = closing.kind == JobEnd::failed ? closing.message : closing.detail;
  if (is_last) return study_.close({now.wall, closing.kind, closing.reason, detail});
  study_.leave({now.wall, job.name(), closing.kind, closing.reason, detail});
  if (!study_.health().blames_code()) study_.retry(study_.health().victims_of_departed_jobs());
}

void Departures::serve(JobState& job, Time now, const std::function<void()>& step) {
  if (job.has_left()) return;
  if (job.leads()) return step();
  outbox_.on_behalf_of(job, [&] {
    try {
      step();
    } catch (const Error& error) {
      if (!job.has_left()) leave(job, failure(error.what(), error.status()), now);
    }
  });
}

}  // namespace hpsweep

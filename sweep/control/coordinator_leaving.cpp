#include "core/base/text.hpp"
#include "sweep/control/coordinator.hpp"
#include "sweep/study/job_health.hpp"

// When a job leaves the sweep. The last one to leave closes it.
namespace hpsweep {
namespace {

Closing no_epoch_fits() {
  return interruption("deadline", "", "no further epoch fits before the time limit");
}

Closing no_slot_is_left() {
  return interruption("stalled", "no slot is left", "every slot is stuck or broken");
}

Closing node_is_bad() {
  return failure(
      "trials fail in this job before their first report, but work in other jobs, so this job "
      "leaves the sweep; see their logs, and leave a bad node out with --exclude");
}

}  // namespace

void Coordinator::dismiss_jobs() {
  const auto drop_those_that_left = [&] {
    jobs_.remove_if([&](const JobState& job) { return job.has_left && &job != own_job_; });
  };
  drop_those_that_left();
  std::optional<Closing> for_all;
  if (gives_up()) {
    for_all = failure(
        fmt::format("gave up, as {} failed before any had reported{}; fix the cause and run again "
                    "with --retry-failed, or raise sweep.give_up_after",
                    count_of(config_.give_up_after, "trial"),
                    config_.objective.scalar() ? "" : " every metric"));
    study_.note(Stopping{.error = for_all->message});
  }
  for (JobState& job : jobs_) {
    if (auto closing = for_all ? for_all : reason_to_leave(job))
      serve(job, [&] { leave(job, std::move(*closing)); });
  }
  drop_those_that_left();
}

// Whether a slot that does not train now is about to, without anything else having to happen.
bool Coordinator::will_train(const JobState& job) const {
  if (job.has_left || job.winding_down || job.out_of_time || !study_.has_work()) return false;
  return std::ranges::any_of(job.slots, [&](const Slot& slot) {
    const bool is_coming = slot.state() == SlotState::awaiting_release ||
                           (slot.state() == SlotState::idle && study_.awaits_suggestion());
    return is_coming && study_.takes_work(slot.number, now_.wall);
  });
}

// An interruption may have taken away the trial that would have reported.
bool Coordinator::gives_up() const {
  return study_.gave_up() && std::ranges::none_of(jobs_, [&](const JobState& job) {
           return job.winding_down || job.out_of_time || will_train(job);
         });
}

std::optional<Closing> Coordinator::reason_to_leave(JobState& job) {
  if (job.training > 0) return job.deadline.is_past(now_.wall) ? job.winding_down : std::nullopt;
  const JobRecord& record = *history_.jobs().find(job.name);
  if (job.joins && !job.winding_down && seems_broken(history_.jobs(), record)) {
    study_.retry(std::vector(record.early_failures));
    return node_is_bad();
  }
  if (will_train(job)) return std::nullopt;
  dispatch(true);
  if (training_ == 0 && awaited_.empty() &&
      std::ranges::none_of(jobs_, [&](const JobState& any) { return will_train(any); })) {
    // No slot is left that could show whether the suspect slots are broken.
    study_.clear_suspect_slots();
    dispatch(true);
  }
  if (job.training > 0 || will_train(job)) return std::nullopt;

  if (job.winding_down && job.winding_down->ranks_lost) return job.winding_down;
  if (history_.jobs().present().size() > 1) return reason_to_leave_others(job);
  if (!study_.has_work()) return Closing{};
  if (job.winding_down) return job.winding_down;
  return job.out_of_time ? no_epoch_fits() : no_slot_is_left();
}

// The job trains nothing, and other jobs are there.
std::optional<Closing> Coordinator::reason_to_leave_others(JobState& job) {
  const bool has_work = study_.has_work();
  const bool others_train = history_.count(TrialState::running) > 0;
  if (job.winding_down) {
    // When all jobs are about to be killed, the others have no time for a change of leader.
    const bool lingers = &job == own_job_ && job.deadline.is_cut_off() &&
                         !job.deadline.is_past(now_.wall) && others_train &&
                         std::ranges::all_of(jobs_, [](const JobState& any) {
                           return any.has_left || any.deadline.is_cut_off();
                         });
    if (lingers) return std::nullopt;
    const bool was_told =
        job.winding_down->reason == "stop" || job.winding_down->kind == Closing::Kind::failed;
    const bool is_needed = has_work || trials_may_be_orphaned();
    return is_needed || (others_train && was_told) ? *job.winding_down : Closing{};
  }
  if (has_work) {
    if (job.out_of_time) return no_epoch_fits();
    const auto is_broken = [&](const Slot& slot) { return study_.is_broken(slot.number); };
    if (std::ranges::all_of(job.slots, is_broken)) return node_is_bad();
    bool has_slot = false;
    for (const Slot& slot : job.slots) {
      if (is_broken(slot) || slot.state() == SlotState::closed || slot.state() == SlotState::stuck)
        continue;
      // It is suspect, and another slot is to show whether it is sound.
      if (!study_.takes_work(slot.number, now_.wall)) return std::nullopt;
      has_slot = true;
    }
    if (!has_slot) return no_slot_is_left();
  }
  if (!job.idle_since) job.idle_since = now_.awake;
  return others_may_leave_work(job) ? std::nullopt : std::optional(Closing{});
}

// The job that has them may have died, and then a job that is requeued has to take them over.
bool Coordinator::trials_may_be_orphaned() const {
  constexpr double missed_batches_seconds = 3;
  return !unannounced_.empty() || std::ranges::any_of(jobs_, [&](const JobState& job) {
    return &job != own_job_ && job.training > 0 &&
           now_.awake - job.heard_at > missed_batches_seconds;
  });
}

// A job that is on its way out, or may have died, leaves its trials to those that are still there.
bool Coordinator::others_may_leave_work(const JobState& job) const {
  // The leader also waits for the idle ones, each of which would otherwise have to lead in turn.
  if (!unannounced_.empty() || (&job == own_job_ && !awaited_.empty())) return true;
  return std::ranges::any_of(jobs_, [&](const JobState& other) {
    const bool is_alive =
        &other == own_job_ || other.heard_at > std::max(*job.idle_since, other.run_began_at);
    return !other.has_left && other.training > 0 && (other.winding_down || !is_alive);
  });
}

void Coordinator::leave(JobState& job, Closing closing) {
  using enum Closing::Kind;
  const bool is_own = &job == own_job_;
  // A job that has not found this leader yet may be dead, and would then never close the sweep.
  const bool all_is_done =
      closing.kind == done && !study_.has_work() && history_.count(TrialState::running) == 0;
  const bool is_last = history_.jobs().present().size() == 1 || (is_own && all_is_done);
  job.has_left = true;
  closed_ = is_own;
  closing.ranks_lost = closing.ranks_lost || (job.winding_down && job.winding_down->ranks_lost);
  orders(job).exit = closing;
  for (Slot& slot : job.slots) {
    if (slot.trains()) end_run(slot, true);
  }
  give_advice(job, true);
  give_advice(is_last);
  const char* state = closing.kind == done          ? "done"
                      : closing.kind == interrupted ? "interrupted"
                                                    : "failed";
  const std::string& detail = closing.kind == failed ? closing.message : closing.detail;
  if (is_last) {
    study_.close({now_.wall, state, closing.reason, detail});
  } else {
    study_.leave({now_.wall, job.name, state, closing.reason, detail});
    if (!study_.gave_up()) study_.retry(victims_of_departed_jobs(history_));
  }
}

void Coordinator::on(const event::Fatal& fatal) {
  if (closed_) return;
  if (own_job_) return leave(*own_job_, failure(fatal.message, fatal.status));
  closed_ = true;
  effects_.exit = failure(fatal.message, fatal.status);
}

}  // namespace hpsweep

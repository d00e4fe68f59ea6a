#include "sweep/control/dispatcher.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace hpsweep {

void Dispatcher::dispatch(Search search, Time now) {
  const bool demands_differ =
      study_.config().trial.sizing.has_formula() || study_.history().trials().any_enlarged();
  std::optional<int> wanted;
  size_without_work_ = 0;
  for (JobState& job : membership_.jobs()) {
    if (job.winding_down() || job.has_left()) continue;
    const TimeLeft left = job.time_left(pace_.usual_epoch(), now);
    if (left == TimeLeft::no_epoch) {
      if (job.slots().free_ranks() > 0) job.run_out_of_time();
      continue;
    }
    wanted = wanted.value_or(0) +
             (demands_differ ? pack(job, search, left, now) : fill_alike(job, search, left, now));
  }
  if (wanted) study_.new_trials().request_suggestions(*wanted + suggestions_ahead());
}

int Dispatcher::fill_alike(JobState& job, Search search, TimeLeft left, Time now) {
  const Sizing& sizing = job.trial_config().sizing;
  const int size = job.slots().all().front().size();
  const auto& free = job.slots().free(size);
  for (auto next = free.begin(); next != free.end() && size != size_without_work_;) {
    const Slot& slot = **next++;
    if (!study_.takes_work(slot.number, now.wall)) continue;
    if (auto assignment = study_.next(job.free_slot(slot, sizing.share_for({})), now.wall, left)) {
      runs_.start(job, slot, std::move(*assignment), now);
    } else if (search == Search::until_no_work) {
      size_without_work_ = size;
    }
  }
  return static_cast<int>(free.size());
}

int Dispatcher::pack(JobState& job, Search search, TimeLeft left, Time now) {
  if (search == Search::every_slot) job.packer().review(now.wall);
  while (const auto start = job.packer().next(now.wall)) {
    const FreeSlot slot = job.free_slot(*start->slot, start->gpu_share);
    runs_.start(job, *start->slot, study_.start(start->trial, slot, now.wall, left), now);
  }
  return job.packer().suggestions_wanted();
}

int Dispatcher::suggestions_ahead() const {
  const int slots = study_.history().jobs().slots();
  if (study_.config().search.learns || study_.config().scheduler.forecasts)
    return pace_.early_suggestions(slots);
  // In batches, so that the service's thread is seldom woken.
  constexpr int batch = 32;
  const int least = std::max(slots + batch, tail_length(study_.config(), study_.history()));
  return study_.new_trials().suggestions_in_hand() < least ? least + batch : 0;
}

void Dispatcher::take(const Suggested& suggested) {
  if (!suggested.points.empty()) pace_.saw_suggestion(suggested.seconds);
  const bool is_used_up = study_.new_trials().suggested(suggested);
  if (!is_used_up) return;
  const History& history = study_.history();
  const auto possible = history.trials().configurations() +
                        study_.new_trials().suggestions_in_hand() +
                        std::ssize(history.changes().queued_points());
  if (study_.config().is_open_ended() ||
      possible >= study_.config().trials + history.changes().added_trials())
    return;
  outbox_.notify(Notice::Kind::note,
                 "every point of the space has been tried or is being tried, so the sweep will "
                 "have fewer trials than sweep.trials");
}

bool Dispatcher::will_train(const JobState& job, Time now) const {
  if (job.has_left() || job.winding_down() || job.is_out_of_time() || !study_.has_work())
    return false;
  const SlotPool& pool = job.slots();
  const bool ranks_come =
      job.expects_ranks(now) ||
      std::ranges::count(pool.all(), SlotState::awaiting_release, &Slot::state) > 0;
  return std::ranges::any_of(pool.all(), [&](const Slot& slot) {
    const bool is_coming = pool.is_free(slot) ? study_.new_trials().expects_suggestion()
                                              : slot.state == SlotState::awaiting_release ||
                                                    (slot.state == SlotState::idle && ranks_come);
    return is_coming && study_.takes_work(slot.number, now.wall);
  });
}

}  // namespace hpsweep

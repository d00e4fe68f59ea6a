#include "sweep/control/dispatcher.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace hpsweep {

void Dispatcher::dispatch(Search search, Time now) {
  std::optional<int> idle_slots;
  int size_without_work = 0;
  for (JobState& job : membership_.jobs()) {
    if (job.winding_down() || job.has_left()) continue;
    const auto& idle = job.slots().idle();
    const TimeLeft left = job.time_left(pace_.usual_epoch(), now);
    if (left == TimeLeft::no_epoch) {
      if (!idle.empty()) job.run_out_of_time();
      continue;
    }
    for (auto next = idle.begin(); next != idle.end();) {
      const Slot& slot = **next++;
      if (slot.size() == size_without_work) break;  // A job's slots are all of one size.
      if (!study_.takes_work(slot.number, now.wall)) continue;
      if (auto assignment = study_.next({slot.number, slot.size()}, now.wall, left)) {
        runs_.start(job, slot, std::move(*assignment), now);
      } else if (search == Search::until_no_work) {
        size_without_work = slot.size();
      }
    }
    idle_slots = idle_slots.value_or(0) + static_cast<int>(idle.size());
  }
  if (idle_slots) study_.new_trials().request_suggestions(*idle_slots + suggestions_ahead());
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
  return std::ranges::any_of(job.slots().all(), [&](const Slot& slot) {
    const bool is_coming =
        slot.state == SlotState::awaiting_release ||
        (slot.state == SlotState::idle && study_.new_trials().awaits_suggestion());
    return is_coming && study_.takes_work(slot.number, now.wall);
  });
}

}  // namespace hpsweep

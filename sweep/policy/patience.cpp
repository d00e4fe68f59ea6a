#include "sweep/policy/patience.hpp"

#include <algorithm>
#include <variant>

#include "sweep/history/fair_order.hpp"
#include "sweep/history/repeats.hpp"

namespace hpsweep {

void Patience::observe(const Record& record) {
  if (!config_.patience) return;
  if (const auto* ended = std::get_if<Ended>(&record)) take(history_[ended->trial]);
  // The user has asked for more, or for something else.
  if (std::holds_alternative<Added>(record) || std::holds_alternative<Changed>(record)) {
    counts_.clear();
    stagnant_.clear();
    is_lost_ = false;
  }
}

void Patience::set_count(int group, std::int64_t count) {
  counts_[group] = count;
  stagnant_.erase(group);
  if (count >= config_.patience) stagnant_.insert(group);
  const auto is_asked_for = [&](int it) {
    return std::ranges::count(config_.groups, history_.groups().all()[it]) > 0;
  };
  is_lost_ = !stagnant_.empty() &&
             std::ranges::count_if(stagnant_, is_asked_for) == std::ssize(config_.groups);
}

// Under promotion, most trials end only with the sweep. So a trial counts when it is first parked.
void Patience::take(const TrialRecord& trial) {
  if (trial.skipped || trial.runs == 0 || (!trial.ended() && !trial.parked())) return;
  const bool is_short = trial.parked() || trial.state == TrialState::stopped;
  Losses losses = history_.ranking().losses(trial);
  bool has_result = trial.ended() && !trial.is_lost() && !history_.ranking().lacks_folds(trial);
  if (trial.repeat) {
    const RepeatSummary sum = summarize_repeats(history_, trial.configuration, config_.repeats);
    if (!sum.complete) return;
    losses = merit_of(history_, sum).losses;
    has_result = sum.lost == 0;
  } else if (has_result && is_short) {
    has_result = !is_beaten(history_, trial.id, trial.progress(), losses.first);
  }
  const bool is_new = counted_.insert(trial.configuration).second;
  std::vector<Losses>& front = fronts_[trial.group];
  if (has_result && improves(front, losses)) {
    set_count(trial.group, 0);
  } else if (is_new && !(is_short && front.empty())) {
    // Many trials may be stopped while the first good one is still on its way.
    set_count(trial.group, counts_[trial.group] + 1);
  }
}

bool Patience::improves(std::vector<Losses>& front, const Losses& losses) {
  const auto is_as_good = [&](const Losses& best) {
    return best == losses || dominates(best, losses);
  };
  if (!std::isfinite(losses.first) || std::ranges::any_of(front, is_as_good)) return false;
  std::erase_if(front, [&](const Losses& best) { return dominates(losses, best); });
  front.push_back(losses);
  return true;
}

}  // namespace hpsweep

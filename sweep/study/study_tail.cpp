#include <algorithm>

#include "sweep/study/durations.hpp"
#include "sweep/study/study.hpp"

// The order in which a sweep's last trials start. A long trial that starts last leaves the other
// slots idle, so the longest go first (Graham's rule). Each trial keeps its number and parameters.
namespace hpsweep {

int Study::tail_length() const {
  constexpr int trials_a_slot = 4, least = 32;
  const int slots = history_.jobs().slots();
  // In any other sweep, the order of the trials bears on their results.
  const bool order_is_free =
      !config_.search.learns && !config_.scheduler.intervenes && config_.sweep_rules.empty();
  return order_is_free && slots > 1 && !config_.seeds_by_repeat ? least + trials_a_slot * slots : 0;
}

// Returns no trials if none is clearly longer than the one that is next by number.
std::deque<TrialId> Study::plan_tail(std::int64_t uncreated) const {
  std::vector<std::pair<double, TrialId>> trials;
  std::vector<const Params*> params;
  for (const TrialId trial : waiting_) {
    trials.emplace_back(0, trial);
    params.push_back(&history_[trial].params);
  }
  for (TrialId ahead = 0; ahead < std::min(uncreated, std::ssize(search_.ready())); ++ahead) {
    trials.emplace_back(0, history_.size() + ahead);
    params.push_back(&search_.ready()[ahead]);
  }
  if (trials.size() < 2) return {};
  const std::vector<double> seconds = predict_durations(history_, config_.epochs, params);
  constexpr double clearly_longer = 1.25;
  if (seconds.empty() || std::ranges::max(seconds) < clearly_longer * seconds.front()) return {};
  for (std::size_t i = 0; i < trials.size(); ++i) trials[i].first = -seconds[i];
  std::ranges::sort(trials);
  // With many slots, one regression serves several starts.
  trials.resize(std::min<std::size_t>(trials.size(), 1 + history_.jobs().slots() / 8));
  std::deque<TrialId> order;
  for (const auto& trial : trials) order.push_back(trial.second);
  return order;
}

std::optional<TrialId> Study::choose_long_trial() {
  const std::int64_t uncreated =
      new_trials_remain() ? configuration_budget(config_, history_) - history_.configurations() : 0;
  const auto has_run = [&](TrialId trial) { return history_[trial].runs > 0; };
  // Trials that were cut off come first, and then the points of `hpsweep add`.
  if (uncreated + std::ssize(waiting_) > tail_length() || std::ranges::any_of(waiting_, has_run) ||
      !history_.queued_points().empty()) {
    tail_order_.clear();
    return std::nullopt;
  }
  if (tail_order_.empty()) tail_order_ = plan_tail(uncreated);
  if (tail_order_.empty()) return std::nullopt;
  const TrialId trial = tail_order_.front();
  tail_order_.pop_front();
  // The journal numbers trials as they are created, so those that it overtakes wait as paused.
  while (history_.size() <= trial && can_create_trial()) waiting_.insert(create_trial());
  return waiting_.contains(trial) ? std::optional(trial) : std::nullopt;
}

}  // namespace hpsweep

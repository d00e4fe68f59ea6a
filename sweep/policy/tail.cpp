#include "sweep/policy/tail.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "sweep/policy/durations.hpp"

namespace hpsweep {

int tail_length(const Config& config, const History& history) {
  constexpr int trials_a_slot = 4, least = 32;
  const int slots = history.jobs().slots();
  // In any other sweep, the order of the trials bears on their results.
  const bool order_is_free = !config.search.learns && !config.scheduler.intervenes &&
                             config.sweep_rules.empty() && !config.budget && !config.patience &&
                             !config.stop_after;
  return order_is_free && slots > 1 && !config.seeds_by_repeat ? least + trials_a_slot * slots : 0;
}

// Returns no trials if none is clearly longer than the one that is next by number.
std::deque<TrialId> Tail::longest_first(const std::set<TrialId>& waiting,
                                        const NewTrials& new_trials) const {
  std::vector<std::pair<double, TrialId>> trials;
  std::vector<const Params*> params;
  for (const TrialId trial : waiting) {
    trials.emplace_back(0, trial);
    params.push_back(&history_[trial].params);
  }
  const std::deque<Params>& suggestions = new_trials.suggestions();
  const std::int64_t uncreated =
      std::min(new_trials.configurations_left(), std::ssize(suggestions));
  for (TrialId ahead = 0; ahead < uncreated; ++ahead) {
    trials.emplace_back(0, history_.size() + ahead);
    params.push_back(&suggestions[ahead]);
  }
  if (trials.size() < 2) return {};
  const std::vector<double> seconds = predict_durations(config_, history_, params);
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

Plan Tail::plan(const std::set<TrialId>& waiting, NewTrials& new_trials) {
  const auto has_run = [&](TrialId trial) { return history_[trial].runs > 0; };
  // Trials that were cut off come first, and then the points of `hpsweep add`.
  if (new_trials.configurations_left() + std::ssize(waiting) > tail_length(config_, history_) ||
      std::ranges::any_of(waiting, has_run) || !history_.changes().queued_points().empty()) {
    order_.clear();
    return {};
  }
  if (order_.empty()) order_ = longest_first(waiting, new_trials);
  if (order_.empty()) return {};
  const TrialId trial = order_.front();
  // The journal numbers trials as they are created, so those that it overtakes wait as paused.
  if (history_.size() <= trial && new_trials.has_ready()) return {.create = new_trials.take()};
  order_.pop_front();
  return waiting.contains(trial) ? Plan{.run = trial} : Plan{};
}

}  // namespace hpsweep

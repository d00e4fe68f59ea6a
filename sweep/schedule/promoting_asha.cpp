#include "sweep/schedule/promoting_asha.hpp"

namespace hpsweep {

Verdict PromotingAsha::judge(TrialId trial, int epoch, double loss) const {
  if (!rungs_.due(trial, epoch)) return Verdict::proceed;
  return std::isfinite(loss) ? Verdict::pause : Verdict::stop;
}

void PromotingAsha::observe(TrialId trial, int epoch, double loss) {
  const auto due = rungs_.due(trial, epoch);
  if (!due || !std::isfinite(loss)) return;
  rungs_.pass(trial, *due);
  auto& [top, rest, parked] = results_[*due];
  const std::size_t earlier = top.size() + rest.size();
  top.insert(latest_[trial] = {loss, earlier, trial});
  rest.insert(top.extract(std::prev(top.end())));
  const auto places =
      static_cast<std::size_t>(static_cast<double>(earlier + 1) / rungs_.reduction());
  while (top.size() < places) top.insert(rest.extract(rest.begin()));
}

void PromotingAsha::park(const TrialRecord& trial) {
  if (latest_.contains(trial.id)) results_[rungs_.last(trial.id)].parked.insert(latest_[trial.id]);
}

void PromotingAsha::unpark(TrialId trial) {
  if (latest_.contains(trial)) results_[rungs_.last(trial)].parked.erase(latest_[trial]);
}

std::optional<TrialId> PromotingAsha::promotion(bool /*new_trials_remain*/) const {
  for (const auto& [epoch, rung] : results_) {
    if (!rung.parked.empty() && rung.top.contains(*rung.parked.begin()))
      return rung.parked.begin()->trial;
  }
  return std::nullopt;
}

}  // namespace hpsweep

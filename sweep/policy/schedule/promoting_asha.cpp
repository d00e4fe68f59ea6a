#include "sweep/policy/schedule/promoting_asha.hpp"

namespace hpsweep {

void PromotingAsha::Split::insert(const Result& result) {
  top.insert(result);
  rest.insert(top.extract(std::prev(top.end())));
}

void PromotingAsha::Split::resize_top(std::size_t size) {
  while (top.size() > size) rest.insert(top.extract(std::prev(top.end())));
  while (top.size() < size && !rest.empty()) top.insert(rest.extract(rest.begin()));
}

void PromotingAsha::Rung::rank_again() {
  const std::vector<std::size_t> new_places = places(losses);
  for (Result& result : results) result.key = static_cast<double>(new_places[result.arrival]);
  now = at_the_end = {.rest = {results.begin(), results.end()}};
  for (const Result& result : std::exchange(parked, {})) parked.insert(results[result.arrival]);
  ranked = results.size();
}

std::size_t PromotingAsha::places_for(std::size_t results) const {
  return static_cast<std::size_t>(static_cast<double>(results) / rungs_.reduction());
}

// A trial whose first report is past a rung has no loss there, and trains on to the next rung.
Verdict PromotingAsha::judge(TrialId trial, const Stretch& stretch) const {
  const auto due = rungs_.due(trial, stretch.to);
  if (!due) return Verdict::proceed;
  if (!std::isfinite(stretch.losses.first)) return Verdict::stop;
  return stretch.at(*due) ? Verdict::pause : Verdict::proceed;
}

void PromotingAsha::observe(TrialId trial, const Stretch& stretch) {
  const auto due = rungs_.due(trial, stretch.to);
  if (!due || !std::isfinite(stretch.losses.first)) return;
  rungs_.pass(trial, *due);
  const auto at_rung = stretch.at(*due);
  if (!at_rung) return;
  const Losses& losses = *at_rung;
  forget(trial);
  Rung& rung = by_progress_[*due];
  latest_[trial] = {&rung, rung.results.size()};
  ++rung.unended;
  const double key = scalar_ ? losses.first : place_among(rung.losses, losses);
  const Result& result = rung.results.emplace_back(Result{key, rung.results.size(), trial});
  rung.now.insert(result);
  rung.at_the_end.insert(result);
  if (!scalar_) {
    // A new result moves the others' places. A large rung catches up only once it has grown.
    rung.losses.push_back(losses);
    if (rung.results.size() > rung.ranked + rung.ranked / 64) rung.rank_again();
  }
  rung.now.resize_top(places_for(rung.results.size()));
}

void PromotingAsha::park(const TrialRecord& trial) {
  if (!latest_.contains(trial.id)) return;
  const Latest& latest = latest_.at(trial.id);
  latest.rung->parked.insert(latest.rung->results[latest.arrival]);
}

void PromotingAsha::unpark(TrialId trial) {
  if (!latest_.contains(trial)) return;
  const Latest& latest = latest_.at(trial);
  latest.rung->parked.erase(latest.rung->results[latest.arrival]);
}

void PromotingAsha::forget(TrialId trial) {
  if (!latest_.contains(trial)) return;
  Latest& latest = latest_.at(trial);
  if (!std::exchange(latest.ended, true)) --latest.rung->unended;
}

std::optional<TrialId> PromotingAsha::promotion(bool /*new_trials_remain*/) const {
  for (const auto& [progress, rung] : by_progress_) {
    if (!rung.parked.empty() && rung.now.top.contains(*rung.parked.begin()))
      return rung.parked.begin()->trial;
  }
  return std::nullopt;
}

// A trial is unpromotable if it would miss the top places even if every trial that can still reach
// its rung did so, and did worse.
std::optional<TrialId> PromotingAsha::unpromotable(std::int64_t unended) {
  std::int64_t below = unended;
  for (auto& [progress, rung] : by_progress_) {
    below = std::max<std::int64_t>(below - rung.unended, 0);
    rung.at_the_end.resize_top(places_for(rung.results.size() + below));
    if (!rung.parked.empty() && rung.at_the_end.rest.contains(*rung.parked.rbegin()))
      return rung.parked.rbegin()->trial;
  }
  return std::nullopt;
}

}  // namespace hpsweep

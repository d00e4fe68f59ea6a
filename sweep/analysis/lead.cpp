#include "sweep/analysis/lead.hpp"

#include <algorithm>

#include "sweep/history/fair_order.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/study/significance.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_compared = 5;

std::vector<double> losses_by_epoch(const History& history, TrialId trial) {
  std::vector<double> losses;
  for (const Row& row : history[trial].rows) {
    if (const auto value = history.scores().objective_in(row))
      losses.push_back(history.objective().loss(*value));
  }
  return losses;
}

// The variance of a curve about its trend, from the second differences of its later half. A curve
// that never turns there shows no noise: its second differences are its bend.
std::optional<double> jitter_variance(std::vector<double> curve) {
  if (curve.size() < 6) return std::nullopt;
  const auto kept = std::clamp<std::ptrdiff_t>(std::ssize(curve) / 2, 4, 20);
  curve.erase(curve.begin(), curve.end() - kept);
  if (std::ranges::is_sorted(curve) || std::ranges::is_sorted(curve, std::greater{})) return 0;
  double squares = 0;
  for (std::size_t i = 2; i < curve.size(); ++i)
    squares += std::pow(curve[i] - 2 * curve[i - 1] + curve[i - 2], 2);
  return squares / 6 / static_cast<double>(curve.size() - 2);
}

std::optional<double> noise_between(const History& history, TrialId a, TrialId b) {
  // The reports may be of another quantity than the score.
  if (history.objective().returned || history.scores().results() == Scores::Results::other_values)
    return std::nullopt;
  std::vector<double> first = losses_by_epoch(history, a), second = losses_by_epoch(history, b);
  if (history.objective().mean) {
    if (first.size() != second.size() || first.size() < 2) return std::nullopt;
    for (std::size_t fold = 0; fold < first.size(); ++fold) first[fold] -= second[fold];
    return paired_noise_margin(first);
  }
  const double averaged = std::min<double>(history.objective().window, std::ssize(first));
  const auto own = jitter_variance(std::move(first));
  if (!own) return std::nullopt;
  return 1.96 * std::sqrt((*own + jitter_variance(std::move(second)).value_or(*own)) / averaged);
}

}  // namespace

std::optional<Lead> lead_of_winner(const History& history, int repeats, int group) {
  std::optional<Lead> found;
  // Returns whether to go on to the next best.
  const auto compare = [&](TrialId winner, TrialId other, double lead,
                           std::optional<double> noise) {
    if (!noise || !std::isfinite(*noise)) return false;
    if (!found) found = Lead{winner, other, std::abs(lead), *noise};
    const bool is_rival = *noise > 0 && std::abs(lead) <= *noise;
    found->rivals += is_rival ? 1 : 0;
    return is_rival;
  };
  const std::size_t ranked = history.groups().size() > 1 ? history.size() : most_compared;
  if (repeats > 1) {
    auto best = best_configurations(history, repeats, ranked);
    std::erase_if(
        best, [&](const RepeatSummary& sum) { return history[sum.trials.front()].group != group; });
    best.resize(std::min(best.size(), most_compared));
    for (std::size_t i = 1; i < best.size(); ++i) {
      if (best[0].scored.size() < 2 || best[i].scored.size() < 2 || best[i].lacks_folds ||
          best[i].lost > best[0].lost || best[i].cut_off > 0 ||
          !compare(best[0].configuration, best[i].configuration,
                   best[0].score.mean - best[i].score.mean, noise_margin(best[0], best[i])))
        break;
    }
    return found;
  }
  std::vector<TrialId> best = history.best(ranked);
  std::erase_if(best, [&](TrialId id) { return history[id].group != group; });
  best.resize(std::min(best.size(), most_compared));
  std::erase_if(best, [&](TrialId id) { return !history[id].ended(); });
  // The score of one that was cut short is of less training, so a lead over it says nothing.
  const auto is_short = [&](TrialId id) { return is_cut_short(history.objective(), history[id]); };
  best.erase(std::ranges::find_if(best, is_short), best.end());
  for (std::size_t i = 1; i < best.size(); ++i) {
    if (!compare(best[0], best[i], *history[best[0]].score - *history[best[i]].score,
                 noise_between(history, best[0], best[i])))
      break;
  }
  return found;
}

}  // namespace hpsweep

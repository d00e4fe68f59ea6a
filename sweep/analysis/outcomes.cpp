#include "sweep/analysis/outcomes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "sweep/analysis/progress.hpp"
#include "sweep/history/curves.hpp"
#include "sweep/history/repeats.hpp"

namespace hpsweep {
namespace {

// With fewer trials that went on, their order would often hold by chance.
constexpr std::size_t least_witnesses = 4;
// The estimates' error, as a share of the deviation of all the losses.
constexpr double most_error = 0.3;

struct Witness {
  double early = 0, late = 0;
};

// A line from the loss at one progress to the final loss.
struct Forecast {
  double early = 0, late = 0, slope = 0;
  double error = 0;

  [[nodiscard]] double operator()(double loss) const { return late + slope * (loss - early); }
};

// The witnesses were chosen for their early losses. That narrows their range and so lowers any
// correlation, but it leaves the slope and the error of a regression on those losses as they are.
Forecast fit(std::vector<Witness> witnesses) {
  const auto count = static_cast<double>(witnesses.size());
  Forecast line;
  std::vector<double> in_order;
  for (const auto& [early, late] : witnesses) {
    line.early += early / count;
    line.late += late / count;
    in_order.push_back(late);
  }
  std::ranges::stable_sort(witnesses, {}, &Witness::early);
  std::ranges::sort(in_order);
  double squares = 0, products = 0, misses = 0;
  for (std::size_t i = 0; i < witnesses.size(); ++i) {
    const auto& [early, late] = witnesses[i];
    squares += (early - line.early) * (early - line.early);
    products += (early - line.early) * (late - line.late);
    // Only a change of order is an error. A curved relation is none.
    misses += (late - in_order[i]) * (late - in_order[i]);
  }
  line.error = std::sqrt(misses / (count - 2));
  // The line reaches far beyond the witnesses, so it takes the least slope that they allow.
  if (squares > 0)
    line.slope = std::max(0.0, (products - 2 * line.error * std::sqrt(squares)) / squares);
  return line;
}

bool lacks_final_loss(const TrialRecord& trial) {
  return trial.short_of_epochs || !trial.ran_its_course();
}

class Estimator {
 public:
  Estimator(const History& history, std::vector<Outcome> whole)
      : history_(history), outcomes_(std::move(whole)), errors_(outcomes_.size()) {}

  // Adds trials that were cut short at that progress or soon after. The furthest must come first.
  bool add(double progress, const std::vector<TrialId>& trials) {
    const Objective& objective = history_.objective();
    std::vector<Witness> witnesses;
    std::vector<double> losses;
    double inherited_error = 0;
    for (std::size_t i = 0; i < outcomes_.size(); ++i) {
      const double loss = loss_at(objective, history_[outcomes_[i].trial], progress).value_or(NAN);
      if (!std::isfinite(loss)) continue;
      witnesses.push_back({loss, outcomes_[i].loss});
      losses.push_back(loss);
      inherited_error += errors_[i];
    }
    if (witnesses.size() < least_witnesses) return false;
    for (const TrialId id : trials) {
      const double own = objective.loss(*history_[id].score);
      const double loss = loss_at(objective, history_[id], progress).value_or(own);
      losses.push_back(std::isfinite(loss) ? loss : own);
    }
    const Forecast forecast = fit(witnesses);
    // Errors add up in full, since a slow change of order goes the same way at every step.
    const double error = forecast.error + inherited_error / static_cast<double>(witnesses.size());
    for (std::size_t i = 0; i < trials.size(); ++i) {
      outcomes_.push_back({trials[i], forecast(losses[witnesses.size() + i]), progress});
      errors_.push_back(error);
    }
    return true;
  }

  [[nodiscard]] bool is_reliable() const {
    std::vector<double> losses;
    losses.reserve(outcomes_.size());
    for (const Outcome& outcome : outcomes_) losses.push_back(outcome.loss);
    const double fence = outlier_fence(losses);
    for (double& loss : losses) loss = std::min(loss, fence);
    double squares = 0;
    for (const double error : errors_) squares += error * error;
    return std::sqrt(squares / static_cast<double>(errors_.size())) <
           most_error * mean_and_deviation(losses).deviation;
  }

  [[nodiscard]] const std::vector<Outcome>& outcomes() const { return outcomes_; }

 private:
  const History& history_;
  std::vector<Outcome> outcomes_;
  std::vector<double> errors_;
};

}  // namespace

double outlier_fence(std::vector<double> losses) {
  std::ranges::sort(losses);
  const double lower = losses[losses.size() / 4], upper = losses[losses.size() * 3 / 4];
  return upper > lower ? upper + 3 * (upper - lower) : INFINITY;
}

std::optional<std::vector<Outcome>> final_outcomes(const History& history, int group) {
  std::vector<Outcome> whole;
  std::map<double, std::vector<TrialId>> cut_short;
  std::size_t count = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    if (trial.group != group) continue;
    const Losses losses = history.ranking().losses(trial);
    if ((!trial.ended() && !trial.parked()) || trial.is_lost() || !losses.eligible()) continue;
    if (!lacks_final_loss(trial)) {
      whole.push_back({id, losses.first});
    } else if (const Row* row = last_judged_row(trial)) {
      cut_short[row->extent.progress].push_back(id);
      ++count;
    }
  }
  // So few can be left out.
  if (9 * count <= whole.size()) return whole;

  Estimator estimator(history, std::move(whole));
  const auto groups = merge_near_ends(cut_short);
  for (const auto& [progress, trials] : groups | std::views::reverse) {
    if (!estimator.add(progress, trials)) return std::nullopt;
  }
  return estimator.is_reliable() ? std::optional(estimator.outcomes()) : std::nullopt;
}

}  // namespace hpsweep

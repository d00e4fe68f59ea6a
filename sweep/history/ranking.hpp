#pragma once

#include <cmath>
#include <compare>
#include <optional>
#include <utility>
#include <vector>

#include "sweep/config/objective.hpp"
#include "sweep/history/trial_record.hpp"

// Says which trial is better. Schedulers, searchers, retention and the views all ask here.
namespace hpsweep {

// How well a trial did. Less is better, and a metric that is missing or not finite is +infinity.
struct Losses {
  Losses(double loss = 0) : first(loss) {}  // NOLINT(google-explicit-constructor)

  double violation = 0;  // Of all constraints, each relative to its bound. 0 if it is feasible.
  double first = 0;
  std::vector<double> others;

  [[nodiscard]] std::size_t size() const { return 1 + others.size(); }
  [[nodiscard]] double operator[](std::size_t metric) const {
    return metric == 0 ? first : others[metric - 1];
  }
  // Whether it could be the best: it is feasible, and has a finite score.
  [[nodiscard]] bool eligible() const { return violation == 0 && std::isfinite(first); }
  // Whether every metric is finite.
  [[nodiscard]] bool complete() const;
  // By violation, and then metric by metric. So nothing dominates the least of a set.
  auto operator<=>(const Losses&) const = default;
};

// A place in the one order of trials and of configurations. Less is better, and each field only
// breaks the ties of those above it.
struct Merit {
  bool lacks_folds = false;    // See Ranking::lacks_folds().
  int lost_repeats = 0;        // They have ended with no score, so the mean is of the lucky ones.
  bool lacks_repeats = false;  // Its mean is of only some of its repeats.
  Losses losses;               // Of the configuration's means, or else of the trial's own scores.
  TrialId configuration = 0;
  // Set if the fields above are those of a trial that beat this one where this one was cut short.
  // It holds minus that progress, and this trial's own losses.
  std::optional<std::pair<double, Losses>> behind;
  // These two order the repeats of one configuration.
  Losses own;
  TrialId trial = 0;

  auto operator<=>(const Merit&) const = default;
};

// A plain value, which any thread may use.
class Ranking {
 public:
  explicit Ranking(Objective objective) : objective_(std::move(objective)) {}

  [[nodiscard]] const Objective& objective() const { return objective_; }
  [[nodiscard]] std::size_t metrics() const { return 1 + objective_.others.size(); }

  // By its own scores, or as one of the repeats of a configuration that has that merit.
  [[nodiscard]] Merit merit(const TrialRecord& trial) const;
  [[nodiscard]] Merit merit(const TrialRecord& trial, Merit configuration) const;

  // By its scores. A constraint on a metric that it has not reported counts as broken.
  [[nodiscard]] Losses losses(const TrialRecord& trial) const;
  [[nodiscard]] Losses losses(std::optional<double> score, const Metrics& other_scores) const;
  // By a report that has the first metric and is not yet in the trial's record. Other metrics may
  // come from earlier reports. A constraint on one that is still to come counts as kept.
  [[nodiscard]] Losses losses_at_report(const TrialRecord& trial, const Metrics& report) const;
  // The report, with the objective's metrics as their windows have them. Those whose window is not
  // yet full are left out, since they may be luck.
  [[nodiscard]] Metrics settled(const TrialRecord& trial, Metrics report) const;
  [[nodiscard]] double value_of(const MetricSum& sum) const {
    return objective_.mean ? sum.mean() : sum.current();
  }

  // How far each constrained value is beyond its bound, relative to the bound: up to 0 if the
  // constraint holds, and NaN if the value is missing or NaN.
  [[nodiscard]] std::vector<double> excess(const TrialRecord& trial) const;
  [[nodiscard]] bool feasible(const TrialRecord& trial) const;
  // Whether the trial's score is provisional, so that it ranks behind the complete trials. Under
  // score = "mean", the folds so far may be easy ones. A window that is not full may be luck. And
  // until an Optuna objective returns, its reports may be of another quantity.
  [[nodiscard]] bool lacks_folds(const TrialRecord& trial) const;

 private:
  [[nodiscard]] MetricSum sum_with(const TrialRecord& trial, const Metrics& report,
                                   const std::string& metric) const;

  Objective objective_;
};

// Between two reports' losses. It has the later one's violation.
Losses interpolate(const Losses& before, Losses after, double share);

// Whether `a` violates less, or else is worse by no metric and better by one (Deb, NSGA-II).
bool dominates(const Losses& a, const Losses& b);

// The Pareto front that each belongs to. Nothing dominates those of front 0, only they dominate
// those of front 1, and so on.
std::vector<int> fronts(const std::vector<Losses>& all);

// The indices of front 0, in rising order of their losses.
std::vector<std::size_t> undominated(const std::vector<Losses>& all);

// How many are ahead of each: those of earlier fronts, and those of its own front that are in less
// crowded parts of it. Ties share a place.
std::vector<std::size_t> places(const std::vector<Losses>& all);

// The place that a newcomer would get. Among more than 256 it is estimated from an even sample, so
// that its cost is bounded.
double place_among(const std::vector<Losses>& earlier, const Losses& newcomer);

}  // namespace hpsweep

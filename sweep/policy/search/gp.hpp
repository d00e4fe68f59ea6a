#pragma once

#include <map>

#include "sweep/policy/search/acquisition.hpp"
#include "sweep/policy/search/observations.hpp"
#include "sweep/policy/search/prior.hpp"
#include "sweep/policy/search/relatives.hpp"
#include "sweep/policy/search/sobol.hpp"
#include "sweep/policy/search/tried.hpp"

namespace hpsweep {

// Bayesian optimisation. A Gaussian process models each metric and each constraint, and the next
// trial goes where the expected improvement is greatest. The models see a bounded number of trials.
class GpSearch final : public Searcher {
 public:
  // It follows a Sobol sequence until `startup` trials have ended. `budget` is the sweep's trials.
  GpSearch(Learning learning, int startup, std::int64_t budget);

  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;

 private:
  [[nodiscard]] std::vector<Point> first_points(TrialId trial, Random& random) const;
  // Of one of Observation::values, or past those of whether a trial fails.
  [[nodiscard]] GaussianProcess::Data data_of(const Observations& observations,
                                              std::size_t output) const;
  // In a sweep with groups, the models take in the other groups' trials while this one has few.
  [[nodiscard]] bool heeds_relatives() const;
  [[nodiscard]] std::vector<Point> placed(std::vector<Point> points) const;
  [[nodiscard]] GaussianProcess::Data data_with_relatives(std::size_t output) const;
  [[nodiscard]] std::vector<Point> relatives_leaders() const;
  // Nothing while too few trials have the metrics.
  std::optional<Models> make_models(const std::vector<Point>& running);
  std::vector<Point> candidates(Random& random);

  Learning learning_;
  int startup_;
  double prior_strength_;
  Cube cube_;
  SobolPoints sobol_;
  Prior prior_;
  TriedPoints tried_;

  std::map<TrialId, Point> running_;
  Observations ended_;
  std::int64_t results_ = 0;  // How often a trial has ended.

  // The trials to fit the hyperparameters to are chosen in observe(), and fitted to in suggest().
  // So a resume, which only observes, has the same ones and spends no time on earlier fits.
  Observations to_fit_;
  std::int64_t next_fit_ = 0;
  std::map<std::size_t, GaussianProcess::Hyperparameters> fitted_;  // By output.
  bool with_relatives_ = false;  // heeds_relatives(), as of the latest suggest().
};

}  // namespace hpsweep

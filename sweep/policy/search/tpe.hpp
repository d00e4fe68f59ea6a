#pragma once

#include <set>

#include "sweep/policy/search/prior.hpp"
#include "sweep/policy/search/sobol.hpp"
#include "sweep/policy/search/tried.hpp"

namespace hpsweep {

// The tree-structured Parzen estimator. It fits one density to the best trials and another to the
// rest, and proposes where the first most exceeds the second. Running and failed trials are among
// the rest. Both densities have a bounded number of kernels, however many trials there are.
class TpeSearch final : public Searcher {
 public:
  // It follows a Sobol sequence until `startup` trials have ended.
  TpeSearch(Learning learning, int startup);

  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;

 private:
  using Kernels = std::vector<Parzen::Kernel>;

  struct Observation {
    Point point;
    std::optional<Standing> standing;  // Once it has ended.
  };

  // Up to `most` that have a score, best first.
  [[nodiscard]] std::vector<TrialId> best_trials(std::size_t most) const;
  [[nodiscard]] std::vector<TrialId> best_of_challenger(std::size_t axis, Random& random) const;
  [[nodiscard]] Kernels good_kernels(const std::vector<TrialId>& best) const;
  [[nodiscard]] Kernels bad_kernels(const std::vector<TrialId>& best) const;
  [[nodiscard]] double trust_in_warm_start() const;
  [[nodiscard]] std::vector<Parzen::Width> widths(const Kernels& good) const;
  // The most promising first.
  [[nodiscard]] std::vector<Point> candidates(Random& random) const;

  Learning learning_;
  int startup_;
  Cube cube_;
  SobolPoints sobol_;
  Prior prior_;
  TriedPoints tried_;
  std::optional<Point> guess_;
  std::vector<Point> warm_good_, warm_bad_;

  std::vector<Observation> observations_;  // By trial.
  std::set<Standing> ranking_;
  // With several metrics, no one order holds. These are the best so far, in the order of their
  // fronts.
  std::vector<Standing> elite_;
};

}  // namespace hpsweep

#pragma once

#include <set>
#include <unordered_set>

#include "sweep/search/grid.hpp"
#include "sweep/search/learning.hpp"
#include "sweep/search/parzen.hpp"
#include "sweep/search/sobol.hpp"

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

  [[nodiscard]] std::vector<TrialId> best_trials() const;
  [[nodiscard]] std::vector<TrialId> best_of_rival(std::size_t axis, Random& random) const;
  [[nodiscard]] Kernels good_kernels(const std::vector<TrialId>& best) const;
  [[nodiscard]] Kernels bad_kernels(const std::vector<TrialId>& best) const;
  [[nodiscard]] double trust_in_warm_start() const;
  [[nodiscard]] std::vector<Parzen::Width> widths(const Kernels& good) const;
  // The most promising first.
  [[nodiscard]] std::vector<Point> candidates(Random& random) const;
  [[nodiscard]] bool tried(const Point& snapped) const;
  std::optional<Params> any_untried(Random& random);

  Learning learning_;
  int startup_;
  Cube cube_;
  std::vector<std::size_t> forks_;  // The unordered axes that a `when` names.
  SobolSearch sobol_;
  std::vector<Point> warm_good_, warm_bad_;

  std::vector<Observation> observations_;  // By trial.
  std::set<Standing> ranking_;
  std::unordered_set<std::uint64_t> fingerprints_;

  // Of a finite space. Every point before grid_position_ has been tried.
  std::optional<GridSearch> grid_;
  std::int64_t grid_size_ = 0;
  TrialId grid_position_ = 0;
};

}  // namespace hpsweep

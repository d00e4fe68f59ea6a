#pragma once

#include <map>
#include <set>

#include "sweep/policy/numerics/adaptive_gaussian.hpp"
#include "sweep/policy/search/learning.hpp"
#include "sweep/policy/search/tried.hpp"

namespace hpsweep {

// CMA-ES that never waits: it draws from the present distribution, and moves it whenever a
// generation's worth of trials has ended. Unordered choices have odds of their own, which move
// towards the same parents.
class CmaesSearch final : public Searcher {
 public:
  // With no `population`, it follows the number of axes and of trials that run at once.
  CmaesSearch(Learning learning, std::optional<int> population);

  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;

 private:
  void start(const std::vector<Point>& around, double least_deviation);
  [[nodiscard]] Point draw(Random& random) const;
  void evolve();
  [[nodiscard]] std::size_t population() const;
  [[nodiscard]] AdaptiveGaussian::Vector ordered_part(const Point& point, TrialId trial) const;
  void move_odds(const std::vector<Point>& parents, double rate);

  Learning learning_;
  std::optional<int> population_;
  Cube cube_;
  TriedPoints tried_;
  Random random_;
  std::vector<std::size_t> ordered_;  // The Gaussian's axes.

  std::optional<AdaptiveGaussian> gaussian_;
  std::map<std::size_t, std::vector<double>> odds_;  // By unordered axis, then by option.
  int restarts_ = 0;

  std::map<Standing, Point> generation_;
  std::set<TrialId> running_;
};

}  // namespace hpsweep

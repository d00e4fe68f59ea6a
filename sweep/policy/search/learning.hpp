#pragma once

#include <algorithm>
#include <cmath>
#include <compare>
#include <limits>

#include <memory>
#include "sweep/history/history.hpp"

// What the searchers that learn from results have in common.
namespace hpsweep {

// An ended trial's place among the others. Less is better.
struct Standing {
  bool failed = false;   // Or it has no finite score.
  double violation = 0;  // Of the constraints.
  double shortfall = 0;  // 0 if it ran its course; else the greater, the sooner it was stopped.
  Losses losses;
  TrialId trial = 0;
  double stopped_at = 0;  // The progress of `losses`, if it has a shortfall.

  auto operator<=>(const Standing&) const = default;
};

// Best first. With several metrics, equally long trials go by their Pareto fronts, and then by how
// uncrowded they are.
void sort_best_first(std::vector<Standing>& standings);

// Of the coordinates along one axis. Missing ones are passed over.
class Moments {
 public:
  void add(double x) {
    if (std::isnan(x)) return;
    ++count_;
    sum_ += x;
    squares_ += x * x;
  }
  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] double mean() const { return sum_ / std::max(count_, 1); }
  [[nodiscard]] double deviation() const {
    return std::sqrt(std::max(0.0, squares_ / std::max(count_, 1) - mean() * mean()));
  }

 private:
  int count_ = 0;
  double sum_ = 0, squares_ = 0;
};

// Trials of an earlier sweep. Only their order is kept, as its scores may be on another scale.
struct WarmStart {
  std::vector<Params> good;  // Best first.
  std::vector<Params> bad;
};

class Relatives;

struct Learning {
  Space space;
  Ranking ranking;
  std::uint64_t seed = 0;
  // False if a trial may be stopped for reaching a goal, which is nothing against it.
  bool stops_are_setbacks = true;
  // A population needs all its members, however few points the space has. And a space that grows
  // is never known to be used up.
  bool may_repeat = false;
  WarmStart warm_start;

  // These are for one group of sweep.group_by. Its searcher can model the other groups' trials, or
  // else begin near the best points of the nearest groups.
  std::shared_ptr<Relatives> relatives;
  std::size_t group = 0;
  std::vector<Params> best_nearby;

  [[nodiscard]] Learning in(const Space& other) const {
    Learning copy = *this;
    copy.space = other;
    return copy;
  }
  [[nodiscard]] Learning starting_nearby() const {
    Learning copy = *this;
    copy.warm_start.good.insert(copy.warm_start.good.begin(), best_nearby.begin(),
                                best_nearby.end());
    return copy;
  }
  [[nodiscard]] Standing standing_of(const TrialRecord& trial) const;
};

}  // namespace hpsweep

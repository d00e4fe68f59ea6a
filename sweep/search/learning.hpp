#pragma once

#include <algorithm>
#include <cmath>
#include <compare>
#include <limits>

#include "sweep/history/history.hpp"

// What the searchers that learn from results have in common.
namespace hpsweep {

// An ended trial's place among the others. Less is better.
struct Standing {
  int shortfall = 0;  // 0 if it ran its course; else the greater, the sooner it was stopped.
  double loss = 0;
  TrialId trial = 0;

  [[nodiscard]] bool scored() const { return std::isfinite(loss); }
  auto operator<=>(const Standing&) const = default;
};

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

struct Learning {
  Space space;
  Objective objective;
  std::uint64_t seed = 0;
  // False if a trial may be stopped for reaching a goal, which is nothing against it.
  bool stops_are_setbacks = true;
  WarmStart warm_start;

  // The scores of different epochs don't compare, so a stopped trial is behind all that went on.
  [[nodiscard]] Standing standing_of(const TrialRecord& trial) const {
    constexpr int last = std::numeric_limits<int>::max();
    if (trial.state == TrialState::failed || !trial.score || !std::isfinite(*trial.score)) {
      return {last, std::numeric_limits<double>::infinity(), trial.id};
    }
    const bool set_back = stops_are_setbacks && trial.state == TrialState::stopped;
    return {set_back ? last - trial.epochs() : 0, objective.loss(*trial.score), trial.id};
  }
};

}  // namespace hpsweep

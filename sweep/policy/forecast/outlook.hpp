#pragma once

#include <functional>
#include <vector>

#include "sweep/policy/forecast/loss_scale.hpp"
#include "sweep/policy/numerics/chain.hpp"

namespace hpsweep {

// What the sweep expects of its trials, as of one moment. The search thread makes it and never
// changes it afterwards, so the coordinator can judge a report by it at once.
struct Outlook {
  // The logarithm of the gain that a trial is expected to bring, for the training that it is
  // expected to take yet. Its curve must have a rung to come.
  [[nodiscard]] double worth(const Chain::Curve& curve, const Chain::Forecast& forecast) const;
  // How many new trials the trial is worth, for the same training.
  [[nodiscard]] double promise(const Params& params, const Course& course) const;

  LossScale scale;
  Chain chain;
  std::function<Chain::Input(const Params&)> encode;
  std::vector<double> rungs, spent;  // As in CourseNews.
  double starting_cost = 0;
  double best_level = 0;  // What a trial has to beat to be the best so far.
  double newcomer_worth = 0;
  Params group;  // As in CourseNews.
};

}  // namespace hpsweep

#pragma once

#include "sweep/history/history.hpp"

// What the scores of a sweep say about its parameters.
namespace hpsweep {

struct ParameterImportance {
  enum class Edge { none, low, high };
  std::string parameter;
  double importance = 0;   // Its share of the score's variance, interactions included.
  Edge edge = Edge::none;  // The end of its range at which the best trials sit.
};

// One for each searched parameter, the most important first. None with too few configurations, or
// if parameters change during a trial.
std::vector<ParameterImportance> parameter_importances(const Config& config,
                                                       const History& history);

}  // namespace hpsweep

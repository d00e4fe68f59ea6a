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

struct Importances {
  std::vector<ParameterImportance> shares;  // One for each searched parameter, the greatest first.
  std::string why_none;                     // Whole sentences, if there are no shares.
};

// They are of the scores at the end of training, also if most trials were stopped before it.
// With sweep.group_by they are within the groups, and its parameters have none.
Importances parameter_importances(const Config& config, const History& history);

}  // namespace hpsweep

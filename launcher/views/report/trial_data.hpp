#pragma once

#include "launcher/views/json_values.hpp"
#include "launcher/views/report/timeline.hpp"
#include "launcher/views/summary.hpp"
#include "sweep/analysis/importance.hpp"

namespace hpsweep {

struct TrialSources {
  const Config& config;
  const History& history;
  const Timeline& timeline;
  const std::vector<ParameterImportance>& importances;
  const std::vector<FailureGroup>& failures;
};

// Adds as many trials as there is room for on a page of `sweeps` sweeps, and the names of their
// columns. The best, the Pareto front and a trial for each cause of failure come first.
void add_trial_data(Json& data, const TrialSources& sources, std::size_t sweeps);

}  // namespace hpsweep

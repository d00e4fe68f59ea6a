#include "sweep/control/config_changes.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {

void ConfigChanges::replay(const Record& record) {
  if (const auto* launched = std::get_if<Launched>(&record)) {
    if (launched->config == text_) return;
    text_ = launched->config;
    const Config earlier = read_stored_config(text_);
    metrics_ = earlier.objective.other_metrics();
    // Once the first metric has been reported, schedulers have gone by it and by its mode.
    if (earlier.objective.metric != config_.objective.metric ||
        earlier.objective.maximize != config_.objective.maximize)
      metrics_.clear();
    metrics_.push_back(earlier.objective.metric);
    changes_ = refused_changes(earlier, config_);
    const auto is_of_objective = [](const std::string& change) {
      return change.starts_with("sweep.metric ") || change.starts_with("sweep.mode ") ||
             change.starts_with("sweep.constraints ");
    };
    if (!std::ranges::all_of(changes_, is_of_objective)) refuse();
  } else if (const auto* report = std::get_if<Reported>(&record)) {
    for (const auto& metric : report->metrics) reported_.insert(metric.first);
  } else if (const auto* amended = std::get_if<Amended>(&record)) {
    for (const auto& metric : amended->metrics) reported_.insert(metric.first);
  }
}

void ConfigChanges::finish() const {
  const auto is_reported = [&](const std::string& metric) { return reported_.contains(metric); };
  if (!changes_.empty() && std::ranges::all_of(metrics_, is_reported)) refuse();
}

void ConfigChanges::refuse() const {
  reject(
      "the sweep in {} cannot resume with a change of {}; undo that, pass --fresh to start "
      "again, or set another sweep.directory, with search.warm_start to learn from this one",
      config_.directory.string(), join(changes_));
}

}  // namespace hpsweep

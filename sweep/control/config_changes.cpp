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
    metric_ = earlier.objective.metric;
    changes_ = refused_changes(earlier, config_);
    const auto is_of_objective = [](const std::string& change) {
      return change.starts_with("sweep.metric ") || change.starts_with("sweep.mode ");
    };
    if (!std::ranges::all_of(changes_, is_of_objective)) refuse();
  } else if (const auto* report = std::get_if<Reported>(&record)) {
    has_score_ = has_score_ || find_named(report->metrics, metric_);
  } else if (const auto* amended = std::get_if<Amended>(&record)) {
    has_score_ = has_score_ || find_named(amended->metrics, metric_);
  }
}

void ConfigChanges::finish() const {
  if (has_score_ && !changes_.empty()) refuse();
}

void ConfigChanges::refuse() const {
  reject(
      "the sweep in {} cannot resume with a change of {}; undo that, pass --fresh to start "
      "again, or set another sweep.directory, with search.warm_start to learn from this one",
      config_.directory.string(), join(changes_));
}

}  // namespace hpsweep

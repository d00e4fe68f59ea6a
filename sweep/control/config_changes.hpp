#pragma once

#include "sweep/config/config.hpp"
#include "sweep/history/records.hpp"

namespace hpsweep {

// Refuses to resume a sweep with a config that would make its old and new trials incomparable. The
// metric and its mode may still change while no trial has reported that metric.
class ConfigChanges {
 public:
  explicit ConfigChanges(const Config& config) : config_(config) {}

  // Both throw Error. Call the first with each record, before the study sees it.
  void replay(const Record& record);
  void finish() const;

 private:
  [[noreturn]] void refuse() const;

  const Config& config_;
  std::string text_, metric_;         // Of the latest launch.
  std::vector<std::string> changes_;  // From that launch's config.
  bool has_score_ = false;
};

}  // namespace hpsweep

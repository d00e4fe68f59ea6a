#pragma once

#include <set>

#include "sweep/config/config.hpp"
#include "sweep/history/records.hpp"

namespace hpsweep {

// Refuses to resume a sweep with a config that would make its old and new trials incomparable. The
// metrics, modes and constraints may still change while one of them names a metric that no trial
// has reported, as it is then likely to be misspelt.
class ConfigChanges {
 public:
  explicit ConfigChanges(const Config& config) : config_(config) {}

  // Both throw Error. Call the first with each record, before the study sees it.
  void replay(const Record& record);
  void finish() const;

 private:
  [[noreturn]] void refuse() const;

  const Config& config_;
  std::string text_;                  // Of the latest launch.
  std::vector<std::string> metrics_;  // One of them must be unreported.
  std::vector<std::string> changes_;  // From that launch's config.
  std::set<std::string> reported_;
};

}  // namespace hpsweep

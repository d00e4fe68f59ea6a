#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "hpsweep/value.hpp"
#include "sweep/config/entry.hpp"

namespace re2 {
class RE2;
}

namespace hpsweep {

struct PrintedReport {
  Metrics metrics;
  std::optional<int> epoch;
  std::optional<std::string> checkpoint;
  std::string mistake;  // If this is not empty, nothing else counts.
};

// Finds the reports in one stream of a command's output: "hpsweep: name=value" and the patterns of
// [trial.metrics].
class ReportLines {
 public:
  // Throws Error for a pattern that cannot work.
  explicit ReportLines(const Entry::Pairs& patterns);

  void feed(std::string_view bytes, std::deque<PrintedReport>& reports);

 private:
  void take_segment(std::deque<PrintedReport>& reports);

  std::vector<std::pair<std::string, std::shared_ptr<const re2::RE2>>> patterns_;
  std::string segment_;
  Metrics matched_;  // In this line. A progress bar redraws its line, and the last drawing counts.
};

}  // namespace hpsweep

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
  std::string line;       // The one with the sweep's metric.
  std::string mistake;    // If this is not empty, nothing else counts.
  Entry::Pairs warnings;  // By the metric's name: numbers that could not be read as they stand.
};

// Finds the reports in one stream of a command's output: "hpsweep: name=value" and the patterns of
// [trial.metrics].
class ReportLines {
 public:
  // Throws Error for a pattern that cannot work. `metric` is the one that makes an epoch.
  ReportLines(const Entry::Pairs& patterns, std::string metric);

  void feed(std::string_view bytes, std::deque<PrintedReport>& reports);

 private:
  void take_segment(std::deque<PrintedReport>& reports);
  void match_patterns(std::string_view line);

  std::vector<std::pair<std::string, std::shared_ptr<const re2::RE2>>> patterns_;
  std::string metric_, segment_;
  // In this line. A progress bar redraws its line, and the last drawing counts.
  PrintedReport matched_;
};

}  // namespace hpsweep

#pragma once

#include <optional>

#include "core/base/error.hpp"
#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// The config does not fit the code, so every trial would meet the same end. The sweep is halted,
// and its trials are paused until the config is mended.
class Misfit : public Error {
 public:
  using Error::Error;
};

// Measures a run's progress at each row, once the ranks' reports have been combined.
class Gauge {
 public:
  Gauge(const Config& config, const Assignment& assignment);

  // Whether a row with these metrics can be measured, without waiting for a further report.
  [[nodiscard]] bool can_measure(const Metrics& metrics) const;
  // Sets the row's progress, and marks it as the last if that reaches sweep.max_progress. Throws
  // Error if the progress goes back, or stands still in a loop that only the progress can end.
  void measure(EpochReport& row, bool ends_by_progress);

  [[nodiscard]] bool next_may_be_last(std::optional<int> epochs) const;
  [[nodiscard]] double progress() const { return extent_.progress; }

 private:
  [[nodiscard]] double reported_progress(const EpochReport& row) const;

  const Config& config_;
  const Progress& unit_;
  std::optional<double> limit_;  // Unless it is in epochs.
  Extent extent_, before_;       // At the latest row, and at the one before it.
  int epoch_;
  double trained_at_growth_;
};

}  // namespace hpsweep

#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hpsweep/value.hpp"
#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"
#include "sweep/run/epochs.hpp"

namespace hpsweep {

// A run that starts without a checkpoint may still continue, from files that its code finds by
// itself. This numbers such a run's rows on from those of the earlier runs.
class SelfResume {
 public:
  // Both have to outlive it.
  SelfResume(const Config& config, const Assignment& assignment);

  // Whether it has to be told of the run's reads in the trial's directory.
  [[nodiscard]] bool is_undecided() const { return is_undecided_; }
  // For each report of a loop of the code's own. `has_read_leftovers` says that the run has read a
  // file that an earlier run has left in the trial's directory.
  Position place(const Metrics& metrics, Position position, bool has_read_leftovers);
  // Once, if the rows were numbered on without the code's word for it.
  std::optional<std::string> take_warning() { return std::exchange(warning_, {}); }

 private:
  [[nodiscard]] std::optional<double> progress_of(const Position& position) const;

  const Config& config_;
  const Assignment& assignment_;
  bool is_undecided_;
  std::optional<double> reported_progress_;
  int rows_to_own_end_ = 0;  // At most so many more can belong to the code's length.
  std::optional<std::string> warning_;
};

// The epoch of a run's first row, which has that much progress.
int epoch_by_progress(const std::vector<EarlierRow>& earlier, double progress);
// The same from its value, for a run that has read what the earlier runs have left.
int epoch_by_value(const std::vector<EarlierRow>& earlier, double value);

}  // namespace hpsweep

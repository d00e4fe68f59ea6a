#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// Makes one row of the rows that a trial's ranks report: each metric is the mean of the ranks that
// have reported it. Rows are numbered from 1 within the run, and row 0 is the epoch from which the
// run has resumed.
class CombinedRows {
 public:
  CombinedRows(const Config& config, const StartRun& start);

  // Rank 0's next row. It is held until it is released.
  void hold(EpochReport report);
  // Another rank's row. One that comes after the release counts once that rank has caught up, which
  // shows that both ranks report the same epochs.
  void take_row(int rank, int row, const Metrics& metrics);
  // For a rank that has ended level with rank 0.
  void catch_up(int rank);
  // For the row of what the ranks have returned, which shows nothing about their earlier rows.
  void take_result(int rank, const Metrics& metrics) { put(rank, count_, metrics, false); }
  void take_addition(int rank, int row, const Metrics& metrics);
  // What was measured after the training, as on a test set, replaces nothing that was measured
  // during it. A name that the row has from then gets the prefix `final_`.
  void take_evaluation(int rank, int row, Metrics metrics);

  // The oldest held row, with its means. Throws Error if the other ranks may have reported a
  // placeholder, and the config does not say.
  EpochReport release();
  // What has changed in released rows since the last call, and any warning.
  std::vector<ToCoordinator> take_news();
  // No rank will add to the rows before this one.
  void forget_before(int row);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int released() const { return released_; }
  // Whether the latest row has the sweep's metric.
  [[nodiscard]] bool has_score() const;
  // The means of what the ranks have returned. `results` is by rank.
  [[nodiscard]] Metrics mean_of(const std::map<int, Metrics>& results) const;

 private:
  struct Sample {
    int rank = 0;
    int order = 0;  // Among the row's samples.
    int times = 0;  // That the rank has given a value.
    double value = 0;
  };
  struct Column {
    std::string name;
    std::vector<Sample> samples;  // By rank.
    bool has_changed = false;
    bool is_addition = false, is_evaluation = false;

    [[nodiscard]] double mean() const;
    [[nodiscard]] bool ranks_differ() const;
  };
  struct Row {
    EpochReport report;
    std::vector<Column> columns;
    int samples = 0;
    bool has_score = false;     // From a rank's row, and not from an addition.
    bool is_corrected = false;  // A rank's row has come after the release.
  };

  void put(int rank, int row, const Metrics& metrics, bool is_addition);
  [[nodiscard]] const Column* column_of(int row, const std::string& name) const;
  [[nodiscard]] bool has_from_training(int row, const std::string& name) const;
  void refuse_placeholder(const Column& column) const;
  void warn_of_mean(const Column& column);
  Metrics take_changes(Row& row);

  const Config& config_;
  RunId run_;
  const std::vector<std::string>& resumed_names_;  // Those that row 0 has.
  std::map<int, Row> rows_;
  int count_ = 0, released_ = 0;
  std::vector<int> changed_;                                       // Released rows.
  std::map<int, std::vector<std::pair<int, Metrics>>> late_rows_;  // By rank.
  std::vector<ToCoordinator> warnings_;
  bool has_warned_of_score_ = false, has_warned_ = false;
};

}  // namespace hpsweep

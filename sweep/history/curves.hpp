#pragma once

#include <optional>

#include "sweep/config/objective.hpp"
#include "sweep/history/trial_record.hpp"

// A trial's metric as a function of its progress. Between two reports it is a straight line.
namespace hpsweep {

struct RowsAround {
  const Row *before = nullptr, *after = nullptr;  // The same row if that has the very progress.
  double share = 1;                               // Of the way between them.
};
// Among the rows that have the sweep's metric. Nothing if those do not span the progress.
std::optional<RowsAround> rows_around(const TrialRecord& trial, double progress);

// The first metric's loss there.
std::optional<double> loss_at(const Objective& objective, const TrialRecord& trial,
                              double progress);

// The last row that has the sweep's metric, or null.
const Row* last_judged_row(const TrialRecord& trial);

}  // namespace hpsweep

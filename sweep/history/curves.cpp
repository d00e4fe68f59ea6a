#include "sweep/history/curves.hpp"

#include <algorithm>
#include <iterator>

#include "sweep/history/ranking.hpp"

namespace hpsweep {
namespace {

bool is_judged(const Row& row) { return row.judged.has_value(); }

}  // namespace

std::optional<RowsAround> rows_around(const TrialRecord& trial, double progress) {
  if (trial.progress() < progress) return std::nullopt;
  const auto later = std::ranges::upper_bound(trial.rows, progress, {},
                                              [](const Row& row) { return row.extent.progress; });
  const auto before = std::find_if(std::make_reverse_iterator(later), trial.rows.rend(), is_judged);
  if (before == trial.rows.rend()) return std::nullopt;
  const double from = before->extent.progress;
  if (from == progress) return RowsAround{&*before, &*before};
  const auto after = std::find_if(later, trial.rows.end(), is_judged);
  if (after == trial.rows.end()) return std::nullopt;
  return RowsAround{&*before, &*after, (progress - from) / (after->extent.progress - from)};
}

std::optional<double> loss_at(const Objective& objective, const TrialRecord& trial,
                              double progress) {
  const auto around = rows_around(trial, progress);
  if (!around) return std::nullopt;
  return interpolate(objective.loss(*around->before->judged),
                     objective.loss(*around->after->judged), around->share)
      .first;
}

const Row* last_judged_row(const TrialRecord& trial) {
  const auto found = std::find_if(trial.rows.rbegin(), trial.rows.rend(), is_judged);
  return found == trial.rows.rend() ? nullptr : &*found;
}

}  // namespace hpsweep

#pragma once

#include <optional>
#include <utility>

#include "sweep/history/ranking.hpp"

namespace hpsweep {

// The training between a trial's last two judged reports. Trials report at different intervals, so
// a scheduler takes their losses at one progress, which mostly lies inside such a stretch.
struct Stretch {
  // Where progress is the count of reports.
  Stretch(int number, Losses reported)
      : epoch(number), to(number), trained(number), losses(std::move(reported)) {}

  // Nothing before the trial's first judged report.
  [[nodiscard]] std::optional<Losses> at(double progress) const {
    if (!is_measured || progress >= to) return losses;
    if (!before || progress < from) return std::nullopt;
    return interpolate(*before, losses, (progress - from) / (to - from));
  }

  int epoch;
  double from = 0, to;
  double trained;      // As in Extent.
  double seconds = 0;  // Of its last epoch.
  std::optional<Losses> before;
  Losses losses;
  // Otherwise the report stands for all the epochs since the one before, as it does in Ray Tune.
  bool is_measured = false;
};

}  // namespace hpsweep

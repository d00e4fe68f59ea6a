#pragma once

#include <optional>
#include <string>

#include "sweep/config/section.hpp"

namespace hpsweep {

// What a whole sweep may spend, over all its jobs.
struct Budget {
  enum class Unit {
    time,  // During which any job is at work.
    cores,
    gpus
  };

  Unit unit = Unit::time;
  double seconds = 0;  // Of that time, or core-seconds, or GPU-seconds.

  // An amount in this budget's unit: "1h30m", or "12.5 GPU-hours".
  [[nodiscard]] std::string text(double amount) const;
};

std::optional<Budget> read_budget(Section& sweep);

}  // namespace hpsweep

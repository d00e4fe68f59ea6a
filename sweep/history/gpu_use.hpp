#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

namespace hpsweep {

// What samples of a GPU add up to.
struct GpuUse {
  // A GPU counts as mostly idle below this use, over at least this long.
  static constexpr double underused_percent = 30, least_seconds = 10;

  double seconds = 0, busy_seconds = 0;  // Sampled, and with a kernel running; summed over ranks.
  std::optional<double> memory_mb;       // The most that one rank held on one GPU, in MiB.

  void add(const GpuUse& more) {
    seconds += more.seconds;
    busy_seconds += more.busy_seconds;
    memory_mb = std::max(memory_mb, more.memory_mb);
  }
  [[nodiscard]] std::optional<double> percent() const {
    return seconds > 0 ? std::optional(std::round(1000 * busy_seconds / seconds) / 10)
                       : std::nullopt;
  }
  [[nodiscard]] bool empty() const { return seconds == 0 && !memory_mb; }

  void fields(auto& visit) { visit(seconds, busy_seconds, memory_mb); }
};

}  // namespace hpsweep

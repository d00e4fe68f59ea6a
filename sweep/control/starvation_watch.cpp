#include "sweep/control/starvation_watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace hpsweep {

// The finding cpu-overlap has said why already.
StarvationWatch::StarvationWatch(const Config& config, const std::vector<Found>& findings)
    : watches_(std::ranges::count(config.ignored_findings, "starved") == 0 &&
               std::ranges::count(findings, "cpu-overlap", &Found::code) == 0) {}

void StarvationWatch::rank_waited_for_cpu(int rank, double share, double now) {
  // Two busy processes on one core each wait half of the time.
  if (!watches_ || share < 0.4) return;
  if (starved_.empty()) starved_since_ = now;
  starved_[rank] = share;
}

std::optional<Found> StarvationWatch::take_finding(const Watchdog& ranks, double now, bool at_end) {
  constexpr double gathering_seconds = 2.5;  // So that one message names all the ranks.
  if (starved_.empty() || (!at_end && now - starved_since_ < gathering_seconds))
    return std::nullopt;
  std::vector<int> numbers;
  double worst = 0;
  for (const auto& [rank, share] : std::exchange(starved_, {})) {
    numbers.push_back(rank);
    worst = std::max(worst, share);
  }
  watches_ = false;
  return Found{
      "starved",
      fmt::format(
          "{} spent up to {:.0f}% of the time waiting for a CPU that other processes were using",
          ranks.name(numbers), 100 * worst),
      "raise --cpus-per-task, start fewer threads or data-loader workers, or ask for --exclusive "
      "nodes"};
}

}  // namespace hpsweep

#include "sweep/control/watchdog.hpp"

#include <fmt/format.h>

#include <map>

#include "core/base/duration.hpp"
#include "core/base/invariant.hpp"
#include "core/base/text.hpp"
#include "sweep/protocol/timeouts.hpp"

namespace hpsweep {

void Watchdog::add_rank(const RankLocation& location, double now) {
  invariant(location.rank == std::ssize(ranks_), "ranks are offered in order");
  ranks_.push_back({location.node, now});
}

double Watchdog::stall_seconds() const {
  constexpr double default_stall_seconds = 30 * 60;
  if (trial_.stall_timeout == 0) return INFINITY;
  return trial_.stall_timeout.value_or(std::max(default_stall_seconds, 3 * longest_epoch_));
}

// It goes by what the ranks say, so a rank that has frozen is not taken for one that has stalled.
double Watchdog::silent_seconds(const Ranks& slot) const {
  double seconds = INFINITY;
  bool has_begun = false;
  for (const int rank : slot) {
    seconds = std::min(seconds, ranks_[rank].heartbeat.idle_seconds);
    // It may also hang at the end of an earlier run, in another slot.
    has_begun = has_begun || ranks_[rank].heartbeat.run_id != 0;
  }
  // One of them has stopped answering. It will be heard again or be found frozen.
  const auto heard_at = [&](int rank) { return ranks_[rank].heard_at; };
  const auto [first, last] = std::ranges::minmax(slot, {}, heard_at);
  const bool one_is_unheard = heard_at(last) - heard_at(first) > frozen_seconds(trial_) / 2;
  return has_begun && !one_is_unheard ? seconds : 0;
}

double Watchdog::unheard_seconds(const Ranks& slot, double now) const {
  double seconds = INFINITY;
  for (const int rank : slot)
    seconds = std::min(seconds, ranks_[rank].heartbeat.idle_seconds + now - ranks_[rank].heard_at);
  return seconds;
}

std::string Watchdog::describe_positions(const Ranks& slot) const {
  const Heartbeat* furthest = nullptr;
  for (const int rank : slot) {
    const Heartbeat& heartbeat = ranks_[rank].heartbeat;
    if (heartbeat.position.waiting &&
        (!furthest || heartbeat.position.steps > furthest->position.steps))
      furthest = &heartbeat;
  }
  std::vector<int> waiting, missing;
  std::map<std::string, std::vector<int>> places;
  for (const int rank : slot) {
    const Heartbeat& heartbeat = ranks_[rank].heartbeat;
    const StepPosition& at = heartbeat.position;
    if (furthest && at.waiting && at.steps == furthest->position.steps) {
      waiting.push_back(rank);
      continue;
    }
    if (furthest && at.steps < furthest->position.steps) missing.push_back(rank);
    places[fmt::format("{}, {} {}", heartbeat.doing, at.waiting ? "waiting at" : "after",
                       at.latest.name(at.collectives))]
        .push_back(rank);
  }

  std::vector<std::string> parts;
  if (furthest) {
    const std::string step = furthest->position.latest.name(furthest->position.collectives);
    if (!missing.empty()) parts.push_back(fmt::format("{} never entered {}", name(missing), step));
    parts.push_back(
        fmt::format("{} {} waited {}{}", missing.empty() ? name(waiting) : ranks_text(waiting),
                    waiting.size() == 1 ? "has" : "have", duration_text(furthest->idle_seconds),
                    missing.empty() ? " in " + step : ""));
  }
  for (const auto& [place, ranks] : places) {
    parts.push_back(fmt::format("{} {} last {}", missing.empty() ? name(ranks) : ranks_text(ranks),
                                ranks.size() == 1 ? "was" : "were", place));
  }
  return join(parts, "; ");
}

Watchdog::Ranks Watchdog::frozen_ranks(double now) const {
  const double timeout = frozen_seconds(trial_);
  const auto silent_for = [&](const Rank& rank) { return now - rank.heard_at; };
  if (std::ranges::none_of(ranks_, [&](const Rank& rank) { return silent_for(rank) > timeout; })) {
    return {};
  }
  // The ranks of a lost node fell silent together, but their last heartbeats are spread out.
  std::vector<int> frozen;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    if (silent_for(ranks_[rank]) > timeout * 2 / 3) frozen.push_back(rank);
  }
  return frozen;
}

}  // namespace hpsweep

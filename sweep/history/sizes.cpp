#include "sweep/history/sizes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <utility>

#include "core/base/text.hpp"

namespace hpsweep {

Demand demand_of(const Sizing& sizing, const TrialRecord& trial) {
  const Demand given = sizing.has_formula() ? sizing.demand(trial.offered()) : Demand();
  return {trial.bound_ranks().value_or(given.ranks),
          std::max(given.gpu_share, trial.least_gpu_share)};
}

std::set<int> sizes_on_offer(const Jobs& jobs) {
  std::vector<const JobRecord*> offering = jobs.present();
  if (offering.empty() && jobs.last_launch()) offering = {&jobs.latest_leader()};
  std::set<int> sizes;
  for (const JobRecord* job : offering)
    sizes.insert(job->joined.sizes.begin(), job->joined.sizes.end());
  return sizes;
}

std::string SizeWait::summary() const {
  constexpr std::size_t most_named = 8;
  const std::size_t named = std::min(trials.size(), most_named);
  return fmt::format(
      "{} {}{} {} for a job {}", named == 1 ? "trial" : "trials",
      fmt::join(std::span(trials).first(named), ", "),
      named < trials.size() ? fmt::format(" and {} more", trials.size() - named) : "",
      named == 1 ? "waits" : "wait",
      cause == Cause::formula ? fmt::format("that can hold a trial of {} ranks", ranks)
                              : fmt::format("with trial.ranks = {}", ranks));
}

Found SizeWait::finding() const {
  if (cause == Cause::formula) {
    return {"other-ranks", summary(),
            fmt::format("run the sweep on {} {} or more, or add such a job with --join", ranks,
                        shares_gpus ? "GPUs" : "ranks")};
  }
  return {"other-ranks",
          cause == Cause::earlier_space
              ? summary() + ", which the present [params] no longer give"
              : fmt::format("{}, because {} state that cannot be divided anew among other ranks",
                            summary(),
                            trials.size() == 1 ? "its checkpoint holds" : "their checkpoints hold"),
          fmt::format("run the sweep with --set trial.ranks={}{}", ranks,
                      ranks > 1 ? fmt::format(", on {} ranks or more", ranks) : "")};
}

std::vector<SizeWait> size_waits(const Sizing& sizing, const History& history,
                                 const std::set<int>& sizes) {
  std::map<int, std::vector<TrialId>> by_ranks;
  for (TrialId id = 0; id < history.size(); ++id) {
    if (history[id].state != TrialState::paused) continue;
    const int ranks = demand_of(sizing, history[id]).ranks;
    // One that was created ahead is stopped once the config no longer has its size.
    if (history[id].runs == 0 && std::ranges::count(sizing.sizes, ranks) == 0) continue;
    if (ranks > 0 && !sizes.contains(ranks)) by_ranks[ranks].push_back(id);
  }
  const bool is_share = sizing.gpus_per_rank > 0 && sizing.gpus_per_rank < 1;
  std::vector<SizeWait> waits;
  waits.reserve(by_ranks.size());
  for (auto& [ranks, trials] : by_ranks) {
    using enum SizeWait::Cause;
    const auto cause = sizing.ranks_formula && std::ranges::count(sizing.sizes, ranks) > 0 ? formula
                       : history[trials.front()].bound_ranks() ? checkpoint
                                                               : earlier_space;
    waits.push_back({ranks, cause, std::move(trials), is_share});
  }
  return waits;
}

std::string resize_text(const Resize& resize) {
  return fmt::format("from {} to {} after epoch {}", count_of(resize.from, "rank"), resize.to,
                     resize.epoch);
}

std::string resizes_text(const TrialRecord& trial) {
  std::vector<std::string> parts;
  parts.reserve(trial.resizes.size());
  for (const Resize& resize : trial.resizes) parts.push_back(resize_text(resize));
  return join(parts, ", and ");
}

}  // namespace hpsweep

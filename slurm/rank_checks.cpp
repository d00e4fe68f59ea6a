#include "slurm/rank_checks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <fmt/ranges.h>
#include "core/base/text.hpp"

namespace hpsweep::slurm {

std::optional<Finding> check_rank_count(std::int64_t ranks, std::int64_t slots,
                                        const Request& request, std::string_view flag) {
  const std::int64_t size = request.ranks_per_trial;
  if (ranks < size) {
    return Finding{
        Severity::error, "too-few-ranks",
        fmt::format("trial.ranks is {}, but the job has {}", size, count_of(ranks, "rank")),
        fmt::format("start more with {}{}, or lower trial.ranks", flag, size)};
  }
  const std::int64_t busy = std::clamp<std::int64_t>(request.most_trials.value_or(slots), 1, slots);
  const std::int64_t idle = ranks - busy * size;
  if (idle == 0) return std::nullopt;
  const std::string cause =
      busy < slots
          ? fmt::format("the sweep has {} of {}", count_of(busy, "trial"), count_of(size, "rank"))
      : idle < size
          ? fmt::format("trial.ranks is {}", size)
          : fmt::format(
                "a trial's {} ranks must be divided evenly among its nodes, and these cannot be",
                size);
  return Finding{
      Severity::warning, "idle-ranks",
      fmt::format("{} of {} would have no work: {}", idle, count_of(ranks, "rank"), cause),
      busy == slots && idle >= size
          ? fmt::format("make --ntasks-per-node a divisor or a multiple of {}", size)
          : fmt::format("start fewer with {}{}, or change {}", flag, busy * size,
                        busy < slots ? "sweep.trials or trial.ranks" : "trial.ranks")};
}

std::optional<Finding> check_sizes(std::int64_t ranks, std::int64_t largest, const Request& request,
                                   std::string_view flag) {
  const int most = request.ranks_per_trial;
  std::vector<int> too_large = request.sizes();
  std::erase_if(too_large, [&](int size) { return size <= largest; });
  if (too_large.empty()) {
    const std::int64_t usable =
        std::min<std::int64_t>(request.most_trials.value_or(ranks), ranks) * most;
    if (usable >= ranks) return std::nullopt;
    return Finding{Severity::warning, "idle-ranks",
                   fmt::format("{} of {} would have no work: the sweep has {} of up to {}",
                               ranks - usable, count_of(ranks, "rank"),
                               count_of(usable / most, "trial"), count_of(most, "rank")),
                   fmt::format("start fewer with {}{}", flag, usable)};
  }
  const bool fits_none = too_large.size() > request.smaller_sizes.size();
  // The ranks of one trial never share a GPU.
  const bool lacks_gpus = too_large.front() <= ranks;
  return Finding{fits_none ? Severity::error : Severity::warning,
                 fits_none ? "too-few-ranks" : "other-ranks",
                 fmt::format("trial.ranks gives trials of {} ranks, but the job has {}{}",
                             fmt::join(too_large, " or "),
                             lacks_gpus ? "too few GPUs for them" : count_of(ranks, "rank"),
                             fits_none ? "" : ", so it leaves those trials to a larger job"),
                 (lacks_gpus ? fmt::format("ask for {} GPUs", most)
                             : fmt::format("start more with {}{}", flag, most)) +
                     (fits_none ? ", or lower trial.ranks" : ", or add such a job with --join")};
}

}  // namespace hpsweep::slurm

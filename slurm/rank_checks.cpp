#include "slurm/rank_checks.hpp"

#include <fmt/format.h>

#include <algorithm>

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

}  // namespace hpsweep::slurm

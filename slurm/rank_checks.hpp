#pragma once

#include <cstdint>
#include <optional>

#include "slurm/plan.hpp"

namespace hpsweep::slurm {

// Finds too-few-ranks or idle-ranks, in a running job or in one that [slurm] asks for. The remedy
// names `flag` as the way to set the number of ranks, as in "mpirun -np ".
std::optional<Finding> check_rank_count(std::int64_t ranks, std::int64_t slots,
                                        const Request& request, std::string_view flag);
// In its place where trials differ in their ranks. `largest` is the most that one trial can get.
std::optional<Finding> check_sizes(std::int64_t ranks, std::int64_t largest, const Request& request,
                                   std::string_view flag);

}  // namespace hpsweep::slurm

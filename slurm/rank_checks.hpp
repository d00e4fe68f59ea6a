#pragma once

#include <cstdint>
#include <optional>

#include "slurm/plan.hpp"

namespace hpsweep::slurm {

// too-few-ranks or idle-ranks, for a job of `ranks` that makes `slots`, running or only asked for.
// `flag` is what sets the number of ranks.
std::optional<Finding> check_rank_count(std::int64_t ranks, std::int64_t slots,
                                        const Request& request, std::string_view flag);

}  // namespace hpsweep::slurm

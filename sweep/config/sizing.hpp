#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "sweep/config/section.hpp"
#include "sweep/config/space.hpp"

namespace hpsweep {

// What a trial needs of a job. A 0 leaves that to the config of the job that takes the trial.
struct Demand {
  int ranks = 0;
  double gpu_share = 0;  // For each rank.

  auto operator<=>(const Demand&) const = default;
};

// trial.ranks and trial.gpus_per_rank, each of which is a number or a formula.
struct Sizing {
  std::vector<int> sizes{1};            // Each number of ranks that a trial may have, rising.
  std::optional<double> gpus_per_rank;  // With a formula, the least that it gives.
  std::optional<Expression> ranks_formula, share_formula;

  [[nodiscard]] bool has_formula() const { return ranks_formula || share_formula; }
  [[nodiscard]] int most_ranks() const { return sizes.back(); }
  // By the formulas.
  [[nodiscard]] Demand demand(const Params& params) const;
  // The GPUs, or the share of one, that each rank of such a trial gets where there are GPUs.
  [[nodiscard]] double share_for(Demand demand) const;
};

Sizing read_sizing(Section& trial, const Space& space);

// "1 rank", or "1, 2 or 4 ranks".
std::string sizes_text(const std::vector<int>& sizes);

}  // namespace hpsweep

#include "sweep/config/sizing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/base/text.hpp"
#include "sweep/config/formula_key.hpp"

namespace hpsweep {
namespace {

constexpr int most_ranks_of_a_trial = 1'000'000;
constexpr double least_gpu_share = 0.001;

void read_ranks(Section& trial, const Space& space, Sizing& sizing) {
  constexpr std::size_t most_sizes = 32;  // Each takes its own communicators.
  sizing.ranks_formula = read_formula(trial, "ranks", space, "width // 256");
  if (!sizing.ranks_formula) {
    sizing.sizes = {static_cast<int>(trial.integer("ranks", 1, most_ranks_of_a_trial, 1).value())};
    return;
  }
  const auto is_valid = [](double ranks) {
    return ranks >= 1 && ranks <= most_ranks_of_a_trial && std::trunc(ranks) == ranks;
  };
  const auto sizes = values_of(trial, "ranks", *sizing.ranks_formula, space, is_valid,
                               "a whole number from 1, as max(1, ceil(...)) does,");
  if (sizes.size() > most_sizes) {
    trial.reject("ranks", fmt::format("gives {} different sizes, past the limit of {}; round it to "
                                      "fewer, as 2 ** ceil(log2(...)) does",
                                      sizes.size(), most_sizes));
  }
  sizing.sizes.assign(sizes.begin(), sizes.end());
}

void read_gpus(Section& trial, const Space& space, Sizing& sizing) {
  sizing.share_formula = read_formula(trial, "gpus_per_rank", space, "width / 1024");
  if (sizing.share_formula) {
    // A rank keeps its GPUs for the whole job, so more than one cannot depend on the trial.
    const auto is_valid = [](double share) { return share >= least_gpu_share && share <= 1; };
    sizing.gpus_per_rank =
        *values_of(trial, "gpus_per_rank", *sizing.share_formula, space, is_valid,
                   "a share from 0.001 to 1, and get more GPUs through trial.ranks,")
             .begin();
    return;
  }
  sizing.gpus_per_rank = trial.number("gpus_per_rank");
  const double gpus = sizing.gpus_per_rank.value_or(0);
  if (gpus < 0 || gpus > 1024 || (gpus > 1 && std::trunc(gpus) != gpus) ||
      (gpus > 0 && gpus < least_gpu_share))
    trial.reject_value("gpus_per_rank", "0, a whole number, or a share below 1 such as 0.25");
}

}  // namespace

// A trial from before a change of the space may give a formula any value, or none.
Demand Sizing::demand(const Params& params) const {
  const auto within = [&](const Expression& formula, double least, double most, double fallback) {
    const double number = number_for(formula, params).value_or(NAN);
    return std::isnan(number) ? fallback : std::clamp(number, least, most);
  };
  Demand demand;
  if (ranks_formula)
    demand.ranks =
        static_cast<int>(std::ceil(within(*ranks_formula, 1, most_ranks_of_a_trial, most_ranks())));
  if (share_formula) demand.gpu_share = within(*share_formula, least_gpu_share, 1, 1);
  return demand;
}

double Sizing::share_for(Demand demand) const {
  return std::max(gpus_per_rank.value_or(1), gpus_per_rank == 0 ? 0 : demand.gpu_share);
}

Sizing read_sizing(Section& trial, const Space& space) {
  Sizing sizing;
  read_ranks(trial, space, sizing);
  read_gpus(trial, space, sizing);
  return sizing;
}

std::string sizes_text(const std::vector<int>& sizes) {
  if (sizes.size() == 1) return count_of(sizes.front(), "rank");
  return fmt::format("{} or {} ranks", fmt::join(std::span(sizes).first(sizes.size() - 1), ", "),
                     sizes.back());
}

}  // namespace hpsweep

#pragma once

#include "sweep/policy/search/cube.hpp"

// An option that is behind may be the best once the other parameters are tuned for it: an optimizer
// has its own best rate. So some trials go to tuning such a challenger.
namespace hpsweep {

// The axis on which the next trial is to take a challenger's option. Mostly there is none.
std::optional<std::size_t> draw_challenger_axis(const Cube& cube, std::size_t metrics,
                                                Random& random);

// The ranks of the trials with the runner-up's option, or with halving odds of one behind it.
// `options` has each trial's coordinate on the axis, best trial first. Empty if one option has all.
std::vector<std::size_t> draw_challenger(const std::vector<double>& options, Random& random);

}  // namespace hpsweep

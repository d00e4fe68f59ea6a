#pragma once

#include <optional>
#include <string>

#include "core/base/value.hpp"

// Recognises ranges that are written for another tuner, which would pass for constants here.
namespace hpsweep {

// Our keyword for what another tuner, or a slip of the hand, calls `word`.
std::optional<std::string> range_keyword_meant(std::string_view word);

// What to write right of the "=" instead, if the value looks like a range of W&B, Optuna, Ray Tune,
// Hydra, Hyperopt, Ax or NNI.
std::optional<std::string> range_meant(const Value& value);

}  // namespace hpsweep

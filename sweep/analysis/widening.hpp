#pragma once

#include "sweep/analysis/importance.hpp"

namespace hpsweep {

// The parameter with its range or its choice of numbers extended at that end. Nothing if the end
// looks like a natural bound, such as a dropout of 0, a single layer or a probability of 1.
std::optional<Parameter> widened(Parameter parameter, ParameterImportance::Edge edge);

}  // namespace hpsweep

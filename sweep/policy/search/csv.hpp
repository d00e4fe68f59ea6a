#pragma once

#include "sweep/config/space.hpp"

namespace hpsweep {

// A point as the user gave it, not yet checked against the ranges.
struct GivenPoint {
  std::string place;  // For messages: "line 3".
  Params params;
};

// The listed value that the cell spells, other than by being the same number.
std::optional<Value> spelt_option(const Parameter& parameter, const std::string& cell);

// The rows of a CSV file whose header names parameters, however a spreadsheet or a person saved it.
// Throws Error, with a message that starts with the line.
std::vector<GivenPoint> read_csv_points(std::string_view bytes, const Space& space);

}  // namespace hpsweep

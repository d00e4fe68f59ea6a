#pragma once

#include <optional>
#include <string>

#include "sweep/history/records.hpp"

// The share of a GPU that a finding advises. The journal's record of a finding has only text, so
// these two functions are that number's stored form.
namespace hpsweep {

// The words with which the remedy begins.
std::string advise_share(double gpus_per_rank);
std::optional<double> advised_share(const Found& finding);

}  // namespace hpsweep

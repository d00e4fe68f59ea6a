#pragma once

#include <cstdint>
#include <string>

#include "hpsweep/value.hpp"

// The records of a TensorBoard event file, each framed and checksummed. Times are Unix seconds.
namespace hpsweep::tfevents {

std::string file_start(double time);
// Tells a reader to forget what it has read for that step and later ones.
std::string restart(double time, std::int64_t step);
std::string scalars(double time, std::int64_t step, const Metrics& metrics);
std::string session_start(double time, const Params& params);
std::string session_end(double time, bool failed);

}  // namespace hpsweep::tfevents

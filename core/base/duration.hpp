#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hpsweep {

// Seconds in "90", "90s", "1h30m", "500ms", or SLURM's forms with a colon or dash ("1-12:00:00").
std::optional<double> parse_duration(std::string_view text);

// Seconds in a time as SLURM reads it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S.
std::optional<double> parse_slurm_time(std::string_view text);

// For people, in the two largest units: "0.4s", "45s", "1h30m".
std::string duration_text(double seconds);

// A steady clock's reading, in seconds.
double steady_seconds();

// Seconds since 1970.
double unix_seconds();

}  // namespace hpsweep

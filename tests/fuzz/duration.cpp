#include "core/base/duration.hpp"

#include <cmath>

#include "tests/fuzz/target.hpp"

void hpsweep::fuzz(std::string_view input) {
  require(parse_slurm_time(input).value_or(0) >= 0, "a SLURM time is not negative");
  const auto seconds = parse_duration(input);
  if (!seconds) return;
  require(std::isfinite(*seconds) && *seconds >= 0, "a duration is finite and not negative");
  if (*seconds > 1e9) return;  // Rounding may carry it past the longest that is read.
  const auto printed = parse_duration(duration_text(*seconds));
  require(printed && std::abs(*printed - *seconds) <= 0.06 * (1 + *seconds),
          "a printed duration reads back as about the same");
}

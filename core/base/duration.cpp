#include "core/base/duration.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdint>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

constexpr double minute = 60, hour = 3600, day = 86400;
constexpr double longest = 1e10;  // Three centuries: sums of durations stay far from overflow.

std::optional<double> unit_seconds(std::string_view unit) {
  if (unit == "ms") return 1e-3;
  if (unit.size() > 1 && unit.ends_with('s')) unit.remove_suffix(1);
  if (unit == "s" || unit == "sec" || unit == "second") return 1;
  if (unit == "m" || unit == "min" || unit == "minute") return minute;
  if (unit == "h" || unit == "hr" || unit == "hour") return hour;
  if (unit == "d" || unit == "day") return day;
  return std::nullopt;
}

std::optional<double> parse_with_units(std::string_view text) {
  double total = 0;
  while (!text.empty()) {
    double amount = 0;
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed);
    if (error != std::errc{} || std::signbit(amount)) return std::nullopt;
    text = trim(text.substr(end - text.data()));
    const std::string_view name = text.substr(0, text.find_first_of("0123456789. "));
    const auto unit = unit_seconds(name);
    if (!unit) return std::nullopt;
    total += amount * *unit;
    text = trim(text.substr(name.size()));
  }
  return total;
}

template <class Clock>
double clock_seconds() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  text = trim(text);
  if (text.empty()) return std::nullopt;
  auto seconds = parse_number<double>(text);
  if (!seconds) seconds = parse_slurm_time(text);
  if (!seconds) seconds = parse_with_units(lower_case(text));
  if (!seconds || !(*seconds >= 0 && *seconds <= longest)) return std::nullopt;
  return seconds;
}

std::optional<double> parse_slurm_time(std::string_view text) {
  text = trim(text);
  double total = 0;
  const auto dash = text.find('-');
  if (dash != std::string_view::npos) {
    const auto days = parse_number<std::uint32_t>(text.substr(0, dash));
    if (!days) return std::nullopt;
    total = *days * day;
    text.remove_prefix(dash + 1);
  }
  const auto parts = split(text, ':');
  if (parts.size() > 3) return std::nullopt;
  constexpr std::array units{hour, minute, 1.0};
  std::size_t unit = dash != std::string_view::npos || parts.size() == 3 ? 0 : 1;
  for (const std::string_view part : parts) {
    const auto amount = parse_number<std::uint32_t>(part);
    if (!amount) return std::nullopt;
    total += *amount * units[unit++];
  }
  return total;
}

std::string duration_text(double seconds) {
  if (seconds < 9.95) return fmt::format("{:g}s", std::round(std::max(0.0, seconds) * 10) / 10);
  const auto pair = [&](double large, char large_name, double small, char small_name) {
    const double count = std::round(seconds / small), per_large = large / small;
    const std::string text = fmt::format("{:.0f}{}", std::floor(count / per_large), large_name);
    const double rest = std::fmod(count, per_large);
    return rest == 0 ? text : fmt::format("{}{:.0f}{}", text, rest, small_name);
  };
  if (seconds < minute - 0.5) return fmt::format("{:.0f}s", seconds);
  if (seconds < hour - 0.5) return pair(minute, 'm', 1, 's');
  if (seconds < 2 * day) return pair(hour, 'h', minute, 'm');
  return pair(day, 'd', hour, 'h');
}

double steady_seconds() { return clock_seconds<std::chrono::steady_clock>(); }

double unix_seconds() { return clock_seconds<std::chrono::system_clock>(); }

}  // namespace hpsweep

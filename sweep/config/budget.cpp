#include "sweep/config/budget.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// "200 gpu-hours" is the duration "200 hours", with the resource's name in the middle.
std::optional<Budget> parse_budget(const std::string& text) {
  using enum Budget::Unit;
  constexpr std::array<std::pair<std::string_view, Budget::Unit>, 3> resources{
      {{"gpu", gpus}, {"core", cores}, {"cpu", cores}}};
  for (const auto& [word, unit] : resources) {
    const std::size_t at = text.find(word);
    if (at == text.npos) continue;
    const std::size_t rest = std::min(text.find_first_not_of(" -_", at + word.size()), text.size());
    const auto count = parse_number<double>(trim(std::string_view(text).substr(0, at)));
    const auto each = parse_duration("1 " + text.substr(rest));
    // "200 gpus" is a plural, and not GPU-seconds.
    if (!count || !each || rest == text.size() || text.substr(at + word.size()) == "s")
      return std::nullopt;
    return Budget{unit, *count * *each};
  }
  // A bare number could be of seconds, of GPU-hours or of trials.
  const auto seconds = parse_number<double>(trim(text)) ? std::nullopt : parse_duration(text);
  return seconds ? std::optional(Budget{time, *seconds}) : std::nullopt;
}

}  // namespace

std::string Budget::text(double amount) const {
  if (unit == Unit::time) return duration_text(amount);
  const double hours = amount / 3600;
  return fmt::format("{} {}-hours",
                     hours < 1000 ? fmt::format("{:.3g}", hours) : grouped(std::llround(hours)),
                     unit == Unit::gpus ? "GPU" : "core");
}

std::optional<Budget> read_budget(Section& sweep) {
  const Value* given = sweep.find("budget");
  if (!given) return std::nullopt;
  const auto budget = parse_budget(lower_case(to_plain_text(*given)));
  if (!budget || !(budget->seconds > 0 && budget->seconds < 1e15)) {
    sweep.reject_value(
        "budget", R"(an amount with its unit, like "200 gpu-hours", "5000 core-hours" or "12h")");
  }
  return budget;
}

}  // namespace hpsweep

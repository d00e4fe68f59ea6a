#pragma once

#include "core/base/text.hpp"
#include "launcher/views/json_values.hpp"
#include "launcher/views/summary.hpp"

// Keeps the page's data small.
namespace hpsweep {

// Seven digits, unless rounding those to the five that are shown would give another result than
// rounding the number itself. A number that is not finite is text: "nan", "inf" or "-inf".
inline Json short_json(std::optional<double> number) {
  if (!number) return {};
  if (!std::isfinite(*number)) return short_number(*number);
  const double near = parse_number<double>(fmt::format("{:.7g}", *number)).value_or(*number);
  if (*number == std::trunc(*number) && std::abs(*number) < 0x1p53)
    return static_cast<std::int64_t>(*number);
  return short_number(near) == short_number(*number) ? near : *number;
}

inline std::string cut_text(std::string_view text, std::size_t bytes) {
  return text.size() <= bytes ? std::string(text) : std::string(text.substr(0, bytes)) + "...";
}

// As the console shows a parameter.
inline std::string value_text(const Value& value, std::size_t bytes = 200) {
  const auto* real = as<double>(value);
  return real ? short_number(*real) : cut_text(to_plain_text(value), bytes);
}

// At most `most` of the indices below `count`, evenly spaced, with the first and the last.
inline std::vector<std::size_t> even_indices(std::size_t count, std::size_t most) {
  std::vector<std::size_t> indices(std::min(count, most));
  for (std::size_t i = 1; i < indices.size(); ++i)
    indices[i] = i * (count - 1) / (indices.size() - 1);
  return indices;
}

}  // namespace hpsweep

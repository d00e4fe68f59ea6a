#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpsweep {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// Every occurrence of `part`, which must not be empty.
std::string with_replaced(std::string_view text, std::string_view part, std::string_view by);

// Empty parts are kept, so there is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

// The number that is the whole of `text`.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// "10,000".
std::string grouped(std::int64_t count);
// "1 rank", "10,000 ranks".
std::string count_of(std::int64_t count, std::string_view noun);

// "0-3,8" for 0, 1, 2, 3 and 8, in any order.
std::string ranges_text(std::vector<int> numbers);

// "rank 3" or "ranks 0-2".
std::string ranks_text(const std::vector<int>& ranks);

// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string> nearest_word(std::string_view word,
                                        const std::vector<std::string>& candidates);

// Replaces NUL and bytes that are not UTF-8 with U+FFFD.
std::string valid_utf8(std::string_view text);

// The first line, without control characters and cut to `width` bytes, for consoles and tables.
std::string first_line(std::string_view text, std::size_t width);

// The text as one word of a POSIX shell.
std::string shell_quote(std::string_view text);

// As exec takes its arguments, with a null at the end. The pointers lead into `texts`.
std::vector<char*> c_strings(std::vector<std::string>& texts);

// The variable's value, unless it is unset or empty.
std::optional<std::string> environment_variable(const char* name);

}  // namespace hpsweep

#include "core/base/text.hpp"

#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace hpsweep {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (c == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  const auto first = text.find_first_not_of(blank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string grouped(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > (count < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string ranges_text(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] - 1 <= numbers[last]) ++last;
    ranges.push_back(numbers[first] == numbers[last]
                         ? std::to_string(numbers[first])
                         : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return join(ranges, ",");
}

std::string ranks_text(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + ranges_text(ranks);
}

std::optional<std::string> nearest_word(std::string_view word,
                                        const std::vector<std::string>& candidates) {
  const std::string typed = lower_case(word.substr(0, 200));
  std::optional<std::string> nearest;
  std::size_t least = std::max<std::size_t>(2, typed.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    const std::string known = lower_case(candidate);
    std::size_t distance = edit_distance(typed, known);
    // "max_epochs" is closer to "epochs" than the count of edits says.
    const bool nested = typed.find(known) != typed.npos || known.find(typed) != known.npos;
    if (nested && std::min(typed.size(), known.size()) >= 3) {
      distance = std::min<std::size_t>(distance, 2);
    }
    if (distance < least && distance < known.size()) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string valid_utf8(std::string_view text) {
  std::string bytes(text), valid;
  std::ranges::replace(bytes, '\0', '\xff');
  utf8::replace_invalid(bytes.begin(), bytes.end(), std::back_inserter(valid));
  return valid;
}

std::string first_line(std::string_view text, std::size_t width) {
  text = trim(text);
  text = trim(text.substr(0, text.find('\n')));
  std::string line = valid_utf8(text.substr(0, width + 4));
  std::ranges::replace_if(line, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, ' ');
  // The controls from U+0080 to U+009F, which a terminal may obey as well.
  for (auto at = line.find('\xc2'); at != line.npos; at = line.find('\xc2', at + 1)) {
    if (static_cast<unsigned char>(line[at + 1]) < 0xa0) line.replace(at, 2, " ");
  }
  if (line.size() <= width) return line;
  while (width > 0 && (line[width] & 0xc0) == 0x80) --width;
  return line.substr(0, width) + "...";
}

std::string shell_quote(std::string_view text) {
  const bool plain = !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return c < 0x80 &&
           (std::isalnum(c) != 0 || std::string_view("%+,-./:=@_").find(c) != size_t(-1));
  });
  if (plain) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string with_replaced(std::string_view text, std::string_view part, std::string_view by) {
  std::string result;
  for (auto at = text.find(part); at != text.npos; at = text.find(part)) {
    result.append(text.substr(0, at)).append(by);
    text.remove_prefix(at + part.size());
  }
  return result.append(text);
}

std::vector<char*> c_strings(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace hpsweep

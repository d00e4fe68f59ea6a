#include "slurm/lists.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <set>

#include "core/base/text.hpp"

namespace hpsweep::slurm {
namespace {

constexpr std::size_t most_nodes = 1 << 20;
constexpr std::size_t most_cpus = 1 << 16;
constexpr std::size_t longest_host_name = 255;

// A stretch of a host pattern: fixed text, then the numbers of one pair of brackets.
struct Part {
  struct Range {
    std::uint64_t first, count;
    std::size_t width;
  };
  std::string_view text;
  std::vector<Range> ranges;
};

struct Pattern {
  std::vector<Part> parts;
  std::string_view suffix;
  std::size_t hosts = 1;
};

// Takes one pattern from the front of `text`.
std::optional<Pattern> take_pattern(std::string_view& text) {
  Pattern pattern;
  std::size_t name_length = 0;
  while (true) {
    const std::string_view fixed = text.substr(0, text.find_first_of("[], "));
    text.remove_prefix(fixed.size());
    name_length += fixed.size();
    if (text.starts_with(']') || name_length > longest_host_name) return std::nullopt;
    if (!text.starts_with('[')) {
      pattern.suffix = fixed;
      return pattern;
    }
    const auto close = text.find(']');
    if (close == std::string_view::npos) return std::nullopt;
    Part part{.text = fixed};
    std::size_t numbers = 0, width = 0;
    for (const std::string_view range : split(text.substr(1, close - 1), ',')) {
      const auto ends = split(range, '-');
      const auto first = parse_number<std::uint64_t>(ends.front());
      const auto last = parse_number<std::uint64_t>(ends.back());
      if (ends.size() > 2 || !first || !last || *last < *first) return std::nullopt;
      if (*last - *first >= most_nodes) return std::nullopt;
      part.ranges.push_back({*first, *last - *first + 1, ends.front().size()});
      numbers += part.ranges.back().count;
      width = std::max({width, ends.front().size(), ends.back().size()});
    }
    if (numbers > most_nodes / pattern.hosts) return std::nullopt;
    pattern.hosts *= numbers;
    name_length += width;
    pattern.parts.push_back(std::move(part));
    text.remove_prefix(close + 1);
  }
}

void expand(const Pattern& pattern, std::size_t depth, const std::string& prefix,
            std::vector<std::string>& hosts) {
  if (depth == pattern.parts.size()) {
    hosts.push_back(prefix + std::string(pattern.suffix));
    return;
  }
  const Part& part = pattern.parts[depth];
  for (const auto& [first, count, width] : part.ranges) {
    for (std::uint64_t i = 0; i < count; ++i) {
      expand(pattern, depth + 1, fmt::format("{}{}{:0{}}", prefix, part.text, first + i, width),
             hosts);
    }
  }
}

std::optional<std::vector<int>> parse_cpu_id(std::string_view text) {
  const auto id = parse_number<unsigned>(text);
  if (!id || *id >= most_cpus) return std::nullopt;
  return std::vector{static_cast<int>(*id)};
}

}  // namespace

std::optional<std::vector<std::string>> parse_host_list(std::string_view text) {
  std::vector<Pattern> patterns;
  std::size_t total = 0;
  while (!text.empty()) {
    if (text.front() == ',' || text.front() == ' ') {
      text.remove_prefix(1);
      continue;
    }
    auto pattern = take_pattern(text);
    if (!pattern) return std::nullopt;
    total += pattern->hosts;
    if (total > most_nodes) return std::nullopt;
    patterns.push_back(std::move(*pattern));
  }
  std::vector<std::string> hosts;
  for (const Pattern& pattern : patterns) expand(pattern, 0, "", hosts);
  return hosts;
}

std::optional<std::vector<int>> parse_counts(std::string_view text) {
  std::vector<int> counts;
  for (const std::string_view item : split(text, ',')) {
    const auto open = item.find("(x");
    const auto count = parse_number<int>(item.substr(0, open));
    std::optional<std::size_t> times = 1;
    if (open != std::string_view::npos) {
      if (!item.ends_with(')')) return std::nullopt;
      times = parse_number<std::size_t>(item.substr(open + 2, item.size() - open - 3));
    }
    if (!count || *count < 0 || !times || *times == 0) return std::nullopt;
    if (*times > most_nodes - counts.size()) return std::nullopt;
    counts.insert(counts.end(), *times, *count);
  }
  return counts;
}

std::optional<std::vector<int>> parse_cpu_mask(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  if (text.empty() || text.size() > most_cpus / 4) return std::nullopt;
  std::vector<int> cpus;
  for (int place = 0; place < std::ssize(text); ++place) {
    const char* digit = &text[text.size() - 1 - place];
    unsigned bits = 0;
    if (std::from_chars(digit, digit + 1, bits, 16).ec != std::errc{}) return std::nullopt;
    for (int bit = 0; bit < 4; ++bit) {
      if ((bits >> bit & 1) != 0) cpus.push_back(4 * place + bit);
    }
  }
  return cpus;
}

std::optional<std::vector<int>> parse_bind_list(std::string_view type, std::string_view list) {
  const bool masks = type.ends_with("mask_cpu:");
  if (!masks && !type.ends_with("map_cpu:")) return std::nullopt;
  std::set<int> all;
  for (std::string_view item : split(list, ',')) {
    item = item.substr(0, item.find('*'));  // "0x3*4" repeats an entry, which adds no CPU.
    const auto cpus = masks ? parse_cpu_mask(item) : parse_cpu_id(item);
    if (!cpus) return std::nullopt;
    all.insert(cpus->begin(), cpus->end());
  }
  return std::vector(all.begin(), all.end());
}

std::vector<std::string> parse_gpu_list(std::string_view text) {
  std::vector<std::string> gpus;
  for (std::string_view item : split(text, ',')) {
    item = trim(item);
    const bool named = item.starts_with("GPU-") || item.starts_with("MIG-");
    if (!named && !parse_number<unsigned>(item)) break;
    gpus.emplace_back(item);
  }
  return gpus;
}

}  // namespace hpsweep::slurm

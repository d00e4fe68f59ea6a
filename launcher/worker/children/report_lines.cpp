#include "launcher/worker/children/report_lines.hpp"

#include <re2/re2.h>

#include <array>
#include <cmath>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/base/value.hpp"
#include "launcher/worker/children/printed_number.hpp"

namespace hpsweep {
namespace {

// Of a longer line, the end is read.
constexpr std::size_t longest_line = 1 << 20;

// The names in "loss=0.3, acc= 0.9", each with all the text up to the next name.
Entry::Pairs assignments(const std::string& text) {
  static const RE2 first_name(R"([\s,]*([^\s=,]+) *=)", RE2::Latin1);
  static const RE2 next_name(R"([\s,;|]+([^\s=,;|]+) *=)", RE2::Latin1);
  // A name inside quotes or brackets, as in tensor(0.3, device='cpu'), is part of the value.
  static const RE2 enclosed(R"(\s*(?:"[^"]*"|'[^']*'|[\w.]*\((?:[^()]|\([^()]*\))*\)))",
                            RE2::Latin1);
  // A path may hold spaces, and folders such as epoch=3.
  static const RE2 name_after_path(R"([\s,]+([\w./-]+)=)", RE2::Latin1);
  Entry::Pairs pairs;
  re2::StringPiece rest(text);
  std::string name;
  for (bool more = RE2::Consume(&rest, first_name, &name); more;) {
    const char* value = rest.data();
    RE2::Consume(&rest, enclosed);
    const RE2& next = name == "checkpoint" ? name_after_path : next_name;
    std::array<re2::StringPiece, 2> found;
    more = next.Match(rest, 0, rest.size(), RE2::UNANCHORED, found.data(), found.size());
    pairs.emplace_back(name, trim({value, more ? found[0].data() : text.data() + text.size()}));
    if (!more) break;
    name.assign(found[1].data(), found[1].size());
    rest.remove_prefix(found[0].data() + found[0].size() - rest.data());
  }
  return pairs;
}

std::optional<std::string> printed_path(std::string_view text) {
  if (text.starts_with('"') || text.starts_with('\''))
    text = text.substr(1, text.find(text[0], 1) - 1);
  return text.empty() || text == "None" ? std::nullopt : std::optional<std::string>(text);
}

// `is_certain` says that the line is meant as a report, so that a bad metric may fail the trial.
PrintedReport parse_report(const std::string& text, const std::string& metric, bool is_certain) {
  PrintedReport report;
  const Entry::Pairs pairs = assignments(text);
  if (pairs.empty() && is_certain && !metric.empty() && text.find(metric) != text.npos) {
    report.warnings.emplace_back(
        metric,
        fmt::format(
            "printed 'hpsweep:{}', which is not a valid report; print only name=value pairs",
            first_line(text, 100)));
  }
  for (const auto& [name, value] : pairs) {
    if (name == "checkpoint") {
      if (const auto path = printed_path(value)) report.checkpoint = path;
      continue;
    }
    const auto number = leading_number(value);
    if (number && name != "epoch") {
      report.metrics.emplace_back(valid_utf8(name), *number);
      continue;
    }
    if (number && *number >= 0 && *number <= 1e9 && std::trunc(*number) == *number) {
      report.epoch = static_cast<int>(*number);
      continue;
    }
    // A traceback's source line, such as print(f"hpsweep: loss={loss}").
    if (!is_certain && value.find_first_of("{%$\"'") == 0) return {};
    const std::string problem =
        fmt::format("printed {}={}{}", first_line(name, 60), first_line(value, 60),
                    number ? "; count whole epochs from 1, with 0 for the untrained model"
                           : ", which is not a number; print one number, with no separators");
    if (name != "epoch" && name != metric) {
      report.warnings.emplace_back(name, problem);
    } else if (is_certain) {
      report.mistake = "it " + problem;
    } else {
      return {.warnings = {{name, problem}}};
    }
  }
  return report;
}

bool has_news(const PrintedReport& report) {
  return !report.metrics.empty() || report.checkpoint || !report.mistake.empty() ||
         !report.warnings.empty();
}

}  // namespace

ReportLines::ReportLines(const Entry::Pairs& patterns, std::string metric)
    : metric_(std::move(metric)) {
  RE2::Options bytewise(RE2::Latin1);
  bytewise.set_log_errors(false);
  for (const auto& [name, text] : patterns) {
    auto pattern = std::make_shared<const RE2>(text, bytewise);
    if (!pattern->ok()) {
      fail(
          "trial.metrics.{} is not a valid regular expression ({}); write it in single quotes, "
          "without look-arounds or back-references",
          name, pattern->error());
    }
    if (pattern->NumberOfCapturingGroups() < 1) {
      fail(
          R"(trial.metrics.{} has no group; put parentheses around the number, as in 'loss: (\S+)')",
          name);
    }
    patterns_.emplace_back(name, std::move(pattern));
  }
}

void ReportLines::feed(std::string_view bytes, std::deque<PrintedReport>& reports) {
  while (!bytes.empty()) {
    const std::size_t end =
        std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; }) - bytes.begin();
    segment_ += bytes.substr(0, end);
    if (segment_.size() > 2 * longest_line) segment_.erase(0, segment_.size() - longest_line);
    if (end == bytes.size()) return;
    take_segment(reports);
    if (bytes[end] == '\n' && has_news(matched_)) reports.push_back(std::exchange(matched_, {}));
    bytes.remove_prefix(end + 1);
  }
}

void ReportLines::take_segment(std::deque<PrintedReport>& reports) {
  static const RE2 colour(R"(\x1b\[[0-9;?]*[A-Za-z])", RE2::Latin1);
  constexpr std::string_view marker = "hpsweep:";
  std::string line = std::exchange(segment_, {});
  if (line.find('\x1b') != line.npos) RE2::GlobalReplace(&line, colour, "");
  // After other text it may be a traceback's source line, and after + it is a shell's trace.
  if (const auto at = line.rfind(marker); at != line.npos && !line.starts_with('+')) {
    PrintedReport report = parse_report(line.substr(at + marker.size()), metric_, at == 0);
    report.line = line;
    if (has_news(report)) return reports.push_back(std::move(report));
  }
  match_patterns(line);
}

void ReportLines::match_patterns(std::string_view line) {
  for (const auto& [name, pattern] : patterns_) {
    re2::StringPiece found;
    // The group may be optional, and then have no part in the match.
    if (!RE2::PartialMatch({line.data(), line.size()}, *pattern, &found) || !found.data()) continue;
    const std::string_view group = trim({found.data(), found.size()});
    const auto [value, text] = matched_number(pattern->pattern(), line, group);
    std::erase_if(matched_.warnings, [&key = name](const auto& pair) { return pair.first == key; });
    if (value) merge(matched_.metrics, {{name, *value}});
    if (value && (name == metric_ || metric_.empty())) matched_.line = line;
    if (value && text == group) continue;
    matched_.warnings.emplace_back(
        name,
        text == group
            ? fmt::format("printed '{}' where trial.metrics.{} expects a number, so that is left "
                          "out; correct the pattern, or print one number with no separators",
                          first_line(text, 60), name)
            : fmt::format("printed {}, of which trial.metrics.{} takes only {}, so {}; make the "
                          "pattern take {}",
                          first_line(text, 60), name, first_line(group, 60),
                          value ? "the whole number is read" : "that is left out",
                          value ? R"(all of it, as (\S+) does)"
                                : "all of it, or match the columns on both sides"));
  }
}

}  // namespace hpsweep

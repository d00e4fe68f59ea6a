#include "launcher/worker/children/report_lines.hpp"

#include <re2/re2.h>

#include <cmath>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/base/value.hpp"

namespace hpsweep {
namespace {

// Of a longer line, the end is read.
constexpr std::size_t longest_line = 1 << 20;

// Also with the punctuation that \S+ takes along, and as PyTorch and NumPy print a scalar.
std::optional<double> printed_number(std::string_view text) {
  if (const auto open = text.find('('); open != text.npos) text.remove_prefix(open + 1);
  text = trim(text.substr(0, text.find_last_not_of(",;:.%)]") + 1));
  return parse_number<double>(text.substr(text.starts_with('+') ? 1 : 0));
}

PrintedReport parse_report(const std::string& text) {
  // A path may hold spaces, so it runs to the next name= or to the end.
  static const RE2 pair(R"([\s,]*([^\s=,]+)=)", RE2::Latin1),
      next_pair(R"(([\s,]+[\w./-]+=))", RE2::Latin1);
  PrintedReport report;
  re2::StringPiece rest(text), found;
  for (std::string name; RE2::Consume(&rest, pair, &name);) {
    const std::string_view left(rest.data(), rest.size());
    const bool is_path = name == "checkpoint";
    std::string_view value = left.substr(
        0, is_path ? (RE2::PartialMatch(rest, next_pair, &found) ? found.data() - left.data()
                                                                 : left.npos)
                   : left.find_first_of(" \t,"));
    if (is_path && (left.starts_with('"') || left.starts_with('\'')))
      value = left.substr(0, left.find(left[0], 1) + 1);
    rest.remove_prefix(value.size());
    const auto number = printed_number(value);
    if (is_path) {
      const bool quoted = value.starts_with('"') || value.starts_with('\'');
      value = quoted ? value.substr(1, value.size() - 2) : trim(value);
      if (!value.empty() && value != "None") report.checkpoint = value;
    } else if (!number) {
      report.mistake = fmt::format("it printed {}={}, which is not a number", first_line(name, 60),
                                   first_line(value, 60));
    } else if (name != "epoch") {
      report.metrics.emplace_back(valid_utf8(name), *number);
    } else if (*number >= 1 && *number <= 1e9 && std::trunc(*number) == *number) {
      report.epoch = static_cast<int>(*number);
    } else {
      report.mistake =
          fmt::format("it printed epoch={}; count whole epochs from 1, or leave that out",
                      first_line(value, 60));
    }
  }
  return report;
}

}  // namespace

ReportLines::ReportLines(const Entry::Pairs& patterns) {
  RE2::Options bytewise(RE2::Latin1);
  bytewise.set_log_errors(false);
  for (const auto& [name, text] : patterns) {
    auto pattern = std::make_shared<const RE2>(text, bytewise);
    if (!pattern->ok()) {
      fail(
          "trial.metrics.{} is no pattern ({}); write it in single quotes, without look-arounds or "
          "back-references",
          name, pattern->error());
    }
    if (pattern->NumberOfCapturingGroups() < 1) {
      fail(R"(trial.metrics.{} has no group; put the number in brackets, as in 'loss: (\S+)')",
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
    if (bytes[end] == '\n' && !matched_.empty()) reports.push_back({std::exchange(matched_, {})});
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
    PrintedReport report = parse_report(line.substr(at + marker.size()));
    const bool counts =
        report.mistake.empty() ? !report.metrics.empty() || report.checkpoint : at == 0;
    if (counts) return reports.push_back(std::move(report));
  }
  for (const auto& [name, pattern] : patterns_) {
    std::string text;
    if (!RE2::PartialMatch(line, *pattern, &text)) continue;
    if (const auto number = printed_number(text)) merge(matched_, {{name, *number}});
  }
}

}  // namespace hpsweep

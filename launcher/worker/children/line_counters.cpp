#include "launcher/worker/children/line_counters.hpp"

#include <re2/re2.h>

#include <utility>

namespace hpsweep {
namespace {

std::string counters_in(std::string_view line) {
  static const RE2 counter(R"((?i)(?:\b|_)(?:epoch|step|iter|iteration)[\s:=#'"\[(]*([\d.]+))",
                           RE2::Latin1);
  re2::StringPiece rest(line.data(), line.size());
  std::string counters;
  for (std::string number; RE2::FindAndConsume(&rest, counter, &number);) counters += number + ' ';
  return counters;
}

}  // namespace

void LineCounters::take(std::string_view line) {
  const std::string earlier = std::exchange(latest_, counters_in(line));
  have_stood_still_ = have_stood_still_ || (!earlier.empty() && earlier == latest_);
}

bool LineCounters::is_repeated_by(std::string_view line) const {
  return !have_stood_still_ && !latest_.empty() && counters_in(line) == latest_;
}

}  // namespace hpsweep

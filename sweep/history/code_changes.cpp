#include "sweep/history/code_changes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"

namespace hpsweep {

std::optional<Found> find_code_change(const Config& config, const History& history) {
  constexpr const char* finding = "code-changed";
  if (std::ranges::count(config.ignored_findings, finding) > 0) return std::nullopt;
  const CodeVersion& now = config.trial.entry.code.version;
  const CodeVersion* earlier = nullptr;
  std::int64_t trials = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    const CodeVersion* code = history.jobs().code_of(history[id]);
    if (!code || code->hash == now.hash || history[id].rows.empty()) continue;
    earlier = code;
    ++trials;
  }
  if (!earlier) return std::nullopt;
  return Found{
      finding,
      fmt::format("the code is now {}, but {} ran other code, most recently {}", now.text(),
                  count_of(trials, "earlier trial"), earlier->text()),
      "code_version in trials.csv tells the trials apart; if the edit changes the results, pass "
      "--fresh to start again"};
}

}  // namespace hpsweep

#include "sweep/history/code_changes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

std::optional<Found> code_changed(const Config& config, std::string message, std::string remedy) {
  constexpr const char* code = "code-changed";
  if (std::ranges::count(config.ignored_findings, code) > 0) return std::nullopt;
  return Found{code, std::move(message), std::move(remedy)};
}

}  // namespace

std::optional<Found> find_code_change(const Config& config, const History& history) {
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
  return code_changed(
      config,
      fmt::format("the code is now {}, but {} ran other code, most recently {}", now.text(),
                  count_of(trials, "earlier trial"), earlier->text()),
      "code_version in trials.csv tells the trials apart; if the edit changes the results, pass "
      "--fresh to start again");
}

std::optional<Found> find_code_edit(const Config& config, TrialId trial,
                                    const CodeVersion& version) {
  const Entry& entry = config.trial.entry;
  return code_changed(
      config,
      fmt::format(
          "the code was edited during the sweep: trial {} runs {}, but the job started with {}",
          trial, version.text(), entry.code.version.text()),
      fmt::format("{}; code_version in trials.csv tells the trials apart",
                  entry.snapshot ? "do not edit the snapshot, and move code that lies outside the "
                                   "project into it"
                                 : "set trial.snapshot = true to keep edits out of a sweep"));
}

}  // namespace hpsweep

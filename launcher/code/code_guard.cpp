#include "launcher/code/code_guard.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "launcher/code/project.hpp"
#include "launcher/code/tracer.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/file_events.hpp"

namespace hpsweep {
namespace {

// Whether a rank that hears of no code being read can conclude that the tracer is not at work. A
// fork server that ranks share tells only one of them.
bool must_read_code(const Entry& entry) {
  if (entry.kind == Entry::Kind::plugin) return false;
  if (!can_preload_tracer()) return true;
  if (entry.kind == Entry::Kind::python) return !entry.wrapper.empty();
  return std::ranges::any_of(entry.command, tracing::is_source) ||
         (!entry.wrapper.empty() && entry.code.program.empty());
}

}  // namespace

CodeGuard::CodeGuard(const Config& config)
    : config_(config),
      code_(config.trial.entry.code),
      secrets_(config.trial.entry, environment_variable),
      ledger_(config.directory, code_.version.hash),
      must_read_code_(must_read_code(config.trial.entry)) {}

std::optional<std::string> CodeGuard::was_read(const std::string& name, const std::string& digest) {
  has_read_code_ = true;
  return compare(name, digest);
}

std::optional<std::string> CodeGuard::compare(const std::string& name, const std::string& digest) {
  auto expected = expected_.find(name);
  if (expected == expected_.end()) {
    if (name.ends_with(".json") && json_files_ == tracing::most_json_files) return std::nullopt;
    if (name.ends_with(".json")) ++json_files_;
    if (was_added(name)) return stop_for(name, "added or edited");
    const std::string stored = name.starts_with('/') ? secrets_.hidden_in(name) : name;
    expected = expected_.emplace(name, ledger_.use(stored, digest)).first;
  }
  if (expected->second == digest || is_trial_output(config_.directory, name)) return std::nullopt;
  return stop_for(name, "edited");
}

bool CodeGuard::was_added(const std::string& name) const {
  if (name.starts_with('/') || !(tracing::is_source(name) || tracing::is_settings(name)) ||
      !ledger_.is_newcomer(name, fs::path(code_.root) / name) ||
      is_there(claim_of(config_.directory, name)))
    return false;
  const CodeFiles listed = ledger_.listed();
  if (listed.contains(name)) return false;
  // A new JSON file is data, unless it lies among code or in a folder such as configs.
  const fs::path folder = fs::path(name).parent_path();
  return !name.ends_with(".json") || folder.native().find("conf") != name.npos ||
         std::ranges::any_of(listed, [&](const CodeFiles::value_type& it) {
           return !it.first.ends_with(".json") && fs::path(it.first).parent_path() == folder;
         });
}

std::string CodeGuard::stop_for(const std::string& name, const char* change) {
  ledger_.note_edit();
  return fmt::format(
      "{} has been {} since the sweep began, and a trial has read it, so its score would not "
      "compare with the others; undo the edit and run the same command, pass --accept-changes to "
      "rank old and new scores together, or pass --fresh to start again",
      name, change);
}

std::optional<std::string> CodeGuard::check_on_disk(const std::string& name) {
  const fs::path file = fs::path(code_.root) / name;
  std::error_code missing;
  const Stamp stamp{fs::file_size(file, missing), fs::last_write_time(file, missing)};
  if (missing || (sound_.contains(name) && sound_.at(name) == stamp)) return std::nullopt;
  auto problem = compare(name, digest_of(file).value_or(""));
  if (!problem) sound_[name] = stamp;
  return problem;
}

std::optional<std::string> CodeGuard::check_program() {
  if (code_.program.empty() || code_.program_is_copied) return std::nullopt;
  return check_on_disk(code_.program);
}

std::optional<std::string> CodeGuard::check_untraced() {
  if (!must_read_code_ || has_read_code_) return std::nullopt;
  for (const auto& [name, digest] : ledger_.listed()) {
    // Nothing tells a JSON file of settings from one that a trial has written.
    if (name.ends_with(".json")) continue;
    if (auto problem = check_on_disk(name)) return problem;
  }
  return std::nullopt;
}

}  // namespace hpsweep

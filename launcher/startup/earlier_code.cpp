#include "launcher/startup/earlier_code.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/code/project.hpp"
#include "launcher/code/snapshot.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/store/journal_file.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/file_events.hpp"
#include "sweep/config/secrets.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

fs::path file_to_be_read(const LaunchCode& code, const std::string& name) {
  if (name == code.program && !code.program_copy.empty()) return code.program_copy;
  const fs::path copy = fs::path(code.copy) / name;
  return !code.copy.empty() && is_there(copy) ? copy : fs::path(code.root) / name;
}

void add_changed_variables(const Document& before, const Document& now,
                           std::vector<std::string>& changes) {
  const auto variables = [](const Document& document) {
    std::map<std::string, std::string> texts;
    if (const Value* env = document.find({"trial", "env"})) {
      for (const auto& [name, value] : *as<Value::Table>(*env)) texts[name] = to_plain_text(value);
    }
    return texts;
  };
  const auto old_texts = variables(before), new_texts = variables(now);
  auto all = old_texts;
  all.insert(new_texts.begin(), new_texts.end());
  for (const auto& [name, text] : all) {
    if (!old_texts.contains(name) || !new_texts.contains(name) || new_texts.at(name) != text)
      changes.push_back(key_text({"trial", "env", name}));
  }
}

// As release 0.1 gave it, for an entry that imports nothing from its project.
std::string version_of_named_files(const Config& config) {
  std::vector<std::string> lines;
  for (const char* key : {"trial.python", "trial.command"}) {
    if (const Value* entry = find_named(config.fixed, key)) lines.push_back(to_json(*entry));
  }
  for (const fs::path& file : named_files(config.trial.entry)) {
    lines.push_back(fmt::format("{} {}", file.filename().native(),
                                crc32_of(read_file(file, 256 << 20).value_or(""))));
  }
  std::ranges::sort(lines);
  return version_from(join(lines));
}

std::uint32_t checksum_of(const DataConfig& data) {
  const auto source = open_data(data);
  std::vector<std::byte> memory(source->layout().bytes());
  source->read_into(memory);
  return crc32_of({reinterpret_cast<const char*>(memory.data()), memory.size()});
}

}  // namespace

std::vector<std::string> changed_files(const CodeFiles& files, const Config& config,
                                       const fs::path& sweep) {
  const Entry& entry = config.trial.entry;
  std::vector<std::string> names;
  const Secrets secrets(entry, environment_variable);
  for (const auto& [stored, digest] : files) {
    const std::string name = secrets.revealed_in(stored);
    const auto now = digest_of(file_to_be_read(entry.code, name));
    // A file outside the project may be there only on some nodes, or only through the wrapper.
    const bool is_out_of_sight =
        (name.starts_with('/') || name.starts_with("${")) && (!now || !entry.wrapper.empty());
    if (now != digest && !is_out_of_sight && !is_trial_output(sweep, name)) names.push_back(stored);
  }
  return names;
}

EarlierCode::EarlierCode(const Config& config, bool fresh)
    : config_(config), outline_(fresh ? JournalOutline{} : outline_journal(config.directory)) {}

std::optional<fs::path> EarlierCode::snapshot() const {
  const Value* path = outline_.config ? outline_.config->find({"trial", "snapshot"}) : nullptr;
  if (!path || !as<std::string>(*path)) return std::nullopt;
  return *as<std::string>(*path);
}

const History& EarlierCode::history() {
  if (!history_) {
    history_.emplace(outline_.config ? read_sweep(config_.directory).history
                                     : History(config_.objective));
  }
  return *history_;
}

bool EarlierCode::has_scores() {
  const History& trials = history();
  for (TrialId id = 0; id < trials.size(); ++id) {
    if (trials[id].state != TrialState::failed && trials[id].epochs() > 0) return true;
  }
  return false;
}

bool EarlierCode::has_failures() { return history().trials().count(TrialState::failed) > 0; }

bool EarlierCode::has_running_trials() { return history().trials().count(TrialState::running) > 0; }

std::vector<std::string> EarlierCode::changes(const Document& document, const CodeFiles& files) {
  if (!outline_.config) return {};
  const LaunchCode& code = config_.trial.entry.code;
  std::vector<std::string> changes;
  if (version() && !code.root.empty()) {
    const CodeLedger ledger(config_.directory, version()->hash);
    const CodeFiles used = ledger.used();
    changes = ledger.exists() ? changed_files(used, config_, config_.directory)
                              : changes_without_ledger(files);
    // The entry may move to another folder, but not turn into another file.
    for (const fs::path& file : named_files(config_.trial.entry)) {
      const std::string name = name_in(code.root, file);
      const auto is_other_namesake = [&](const CodeFiles::value_type& it) {
        return fs::path(it.first).filename() == file.filename() && it.second != digest_of(file);
      };
      if (!used.contains(name) && std::ranges::any_of(used, is_other_namesake))
        changes.push_back(name);
    }
  }
  add_changed_variables(*outline_.config, document, changes);
  if (has_other_data()) changes.emplace_back("the data in data.path");
  return changes;
}

// An earlier release does not say which files its trials have read, and a purge may delete that.
std::vector<std::string> EarlierCode::changes_without_ledger(const CodeFiles& files) {
  const Entry& entry = config_.trial.entry;
  const bool has_same_snapshot = snapshot() && Snapshot(*snapshot()).hash() == hash_of(files);
  if (has_same_snapshot || version_of_named_files(config_) == version()->hash) return {};
  if (snapshot()) return {"the code"};
  // Moving a project may give every file a new time.
  const Config before = read_stored_config(history().jobs().last_launch()->config);
  if (entry_folder(before.trial.entry) != entry_folder(entry)) {
    is_in_doubt_ = true;
    return {};
  }
  std::vector<std::string> newer;
  for (const auto& [name, digest] : files) {
    struct stat status{};
    if (name.ends_with(".json") || ::stat((fs::path(entry.code.root) / name).c_str(), &status) != 0)
      continue;
    const double modified = static_cast<double>(status.st_mtim.tv_sec) +
                            1e-9 * static_cast<double>(status.st_mtim.tv_nsec);
    if (modified > history().jobs().last_launch()->time) newer.push_back(name);
  }
  return newer;
}

// Data that is no longer in its old place has moved.
bool EarlierCode::has_other_data() const {
  const Value* path = outline_.config->find({"data", "path"});
  if (!path || !config_.data || to_plain_text(*path) == config_.data->path) return false;
  DataConfig before = *config_.data;
  before.path = to_plain_text(*path);
  try {
    return checksum_of(before) != checksum_of(*config_.data);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace hpsweep

#include "launcher/startup/code.hpp"

#include "launcher/code/git.hpp"
#include "launcher/code/launchers.hpp"
#include "launcher/code/snapshot.hpp"
#include "launcher/store/journal_file.hpp"
#include "launcher/store/journal_outline.hpp"
#include "launcher/store/layout.hpp"
#include "sweep/history/code_changes.hpp"
#include "sweep/study/changes.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

// The sweep's directory may have moved since the path was stored, and a replay lies inside it.
fs::path find_snapshot(const Config& config, const fs::path& stored) {
  for (const fs::path& directory : {config.directory, config.directory.parent_path()}) {
    fs::path near = directory / layout::snapshots / stored.filename();
    if (std::error_code unknown; fs::exists(near, unknown)) return near;
  }
  return stored;
}

// A job that is killed as it starts can leave a journal with no launch in it.
bool has_launched(const Config& config) {
  return outline_journal(config.directory).config.has_value();
}

// The snapshot that the sweep in the config's directory last ran.
std::optional<fs::path> last_snapshot(const Config& config) {
  const fs::path stored = config.directory / layout::config;
  const auto text = read_file(stored, Document::most_bytes);
  if (std::error_code unknown; !text || !fs::exists(config.directory / layout::journal, unknown))
    return std::nullopt;
  const Document document(*text, stored);
  const Value* path = document.find({"trial", "snapshot"});
  if (!path || !as<std::string>(*path)) return std::nullopt;
  return find_snapshot(config, *as<std::string>(*path));
}

// A snapshot is kept so that trials stay comparable. Until a trial has reported, a new
// snapshot may replace it.
std::optional<fs::path> snapshot_to_keep(const ConfigSource& source, const EntryFiles& files,
                                         LoadedConfig& loaded) {
  const Config& config = loaded.config;
  if (const std::string& named = config.trial.entry.snapshot_path; !named.empty())
    return find_snapshot(config, named);
  auto last = source.fresh || source.retry_failed ? std::nullopt : last_snapshot(config);
  if (!last) return std::nullopt;
  if (snapshot_hash(*last) == files.hash)
    return is_snapshot(*last) ? last : std::nullopt;  // The same code can be copied again.
  if (!has_launched(config)) return std::nullopt;
  const History history = read_sweep(config.directory).history;
  if (history.epochs_done() == 0) return std::nullopt;
  // The old code does not read a new parameter, and may need a removed one.
  if (source.accept_changes &&
      !have_same_names(read_stored_config(history.last_launch()->config).space, config.space))
    return std::nullopt;
  if (history.closed() && history.closed()->state == JobEnd::done) {
    loaded.findings.push_back(
        {slurm::Severity::warning, "code-changed",
         fmt::format("the code is now {}, but this sweep has run its snapshot of {}", files.hash,
                     snapshot_hash(*last)),
         "pass --fresh to start again with the new code"});
  }
  return last;
}

}  // namespace

void choose_code(const ConfigSource& source, Document& document, LoadedConfig& loaded) {
  Config& config = loaded.config;
  Entry& entry = config.trial.entry;
  loaded.files = find_entry_files(config);
  loaded.findings = check_launcher(config, loaded.files);
  const fs::path root = project_root(entry);

  std::optional<fs::path> snapshot;
  if (entry.snapshot) snapshot = snapshot_to_keep(source, loaded.files, loaded);
  if (snapshot && snapshot_hash(*snapshot) != loaded.files.hash) {
    loaded.notes.push_back(fmt::format(
        "the trials run the snapshot in {}, without the edits made since; to run the code as it "
        "now is, pass --set trial.snapshot=false",
        snapshot->string()));
  }
  if (entry.snapshot && !snapshot && !root.empty() && !source.only_checks)
    snapshot = take_snapshot(config, loaded.files);
  if (snapshot) {
    use_code(entry, open_snapshot(config, *snapshot, !source.only_checks));
    entry.snapshot_path = *snapshot;
    if (entry.code.version.hash != snapshot_hash(*snapshot)) {
      loaded.notes.push_back(
          fmt::format("the code in the snapshot {} has been edited; to run your project's code "
                      "instead, delete that folder and pass --retry-failed or --fresh",
                      entry.snapshot_path));
    }
    document.put({"trial", "snapshot"}, {entry.snapshot_path});
  } else {
    if (entry.snapshot && !root.empty()) check_snapshot_size(config, loaded.files);
    entry.code.version = version_of(loaded.files, root);
  }

  const auto replayed = source.replayed_code ? source.replayed_code() : std::nullopt;
  if (replayed && replayed->hash != entry.code.version.hash) {
    loaded.findings.push_back({slurm::Severity::warning, "code-changed",
                               fmt::format("the code is now {}, but the trial ran {}",
                                           entry.code.version.text(), replayed->text()),
                               "restore that code to get the same result"});
  }
  slurm::drop_ignored(loaded.findings, config.ignored_findings);
}

std::vector<slurm::Finding> check_earlier_code(const Config& config) {
  if (!has_launched(config)) return {};
  const auto found = find_code_change(config, read_sweep(config.directory).history);
  if (!found) return {};
  return {{slurm::Severity::warning, found->code, found->message, found->remedy}};
}

}  // namespace hpsweep

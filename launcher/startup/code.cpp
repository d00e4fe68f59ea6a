#include "launcher/startup/code.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "launcher/code/git.hpp"
#include "launcher/code/launchers.hpp"
#include "launcher/code/ledger.hpp"
#include "launcher/code/project.hpp"
#include "launcher/code/snapshot.hpp"
#include "launcher/code/variable_digests.hpp"
#include "launcher/startup/earlier_code.hpp"
#include "launcher/store/directory_probe.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/installation.hpp"

namespace hpsweep {
namespace {

std::string names_text(const std::vector<std::string>& names) {
  return first_line(join(names), 300);
}

class CodeChoice {
 public:
  CodeChoice(const ConfigSource& source, Document& document, LoadedConfig& loaded)
      : source_(source),
        document_(document),
        loaded_(loaded),
        config_(loaded.config),
        entry_(loaded.config.trial.entry),
        earlier_(config_, source.fresh),
        root_(project_root(entry_)),
        config_file_(fs::absolute(source.file).lexically_normal()) {}

  void make() {
    if (!root_.empty()) files_ = list_code(config_, root_, config_file_);
    const bool wants_snapshot = entry_.snapshot && !root_.empty();
    const std::optional<Snapshot> kept = wants_snapshot ? snapshot_to_keep() : std::nullopt;
    use(kept);
    std::vector<std::string> changes = earlier_.changes(document_, files_);
    if (const auto last = earlier_.snapshot()) {
      for (std::string& name : changed_variables(entry_, find_snapshot(*last).folder()))
        changes.push_back(std::move(name));
    }
    admit(changes);
    if (kept) {
      tell_of_edits(*kept);
    } else if (wants_snapshot && !source_.only_checks && !why_unwritable(config_.directory)) {
      if (!is_there(config_.directory)) loaded_.made_below = nearest_existing(config_.directory);
      const Snapshot taken = Snapshot::take(config_, root_, files_);
      use(taken);
      taken.prune_others();
    }
    if (!entry_.snapshot_path.empty() && !source_.only_checks && !source_.is_replay)
      note_variables(entry_, entry_.snapshot_path);
    if (!root_.empty()) {
      entry_.code.version.hash = version_after(changes);
      entry_.code.listed = files_;
    }
    if (source_.replayed_code) compare_with_replayed();
  }

 private:
  // The sweep's directory may have moved since the path was stored, and a replay lies inside it.
  [[nodiscard]] Snapshot find_snapshot(const fs::path& stored) const {
    for (const fs::path& directory : {config_.directory, config_.directory.parent_path()}) {
      const fs::path near = directory / layout::snapshots / stored.filename();
      if (is_there(near)) return Snapshot(near);
    }
    return Snapshot(stored);
  }

  // To retry failures is to ask for the fix.
  bool is_accepted() {
    return source_.accept_changes || (source_.retry_failed && earlier_.has_failures());
  }

  bool may_change() {
    const bool has_company = source_.join && earlier_.has_running_trials();
    return is_accepted() || (!earlier_.has_scores() && !has_company);
  }

  std::optional<Snapshot> snapshot_to_keep() {
    if (!entry_.snapshot_path.empty()) {
      Snapshot named = find_snapshot(entry_.snapshot_path);
      if (named.exists()) return named;
      if (named.hash() == hash_of(files_)) return std::nullopt;  // It can be taken again.
      reject(
          "the snapshot {} is gone; submit a new script from hpsweep sbatch, or pass --set "
          "trial.snapshot=false to run the code as it now is",
          named.folder().string());
    }
    if (!earlier_.snapshot()) return std::nullopt;
    Snapshot last = find_snapshot(*earlier_.snapshot());
    if (!last.exists() || last.hash() == hash_of(files_) || may_change()) return std::nullopt;
    return last;
  }

  // Without a snapshot the trials read the project's own files.
  void use(const std::optional<Snapshot>& snapshot) {
    LaunchCode code{.root = root_};
    if (snapshot) {
      code = snapshot->open(entry_);
      files_ = snapshot->files();
      entry_.snapshot_path = snapshot->folder();
      document_.put({"trial", "snapshot"}, {entry_.snapshot_path});
    } else if (root_.empty()) {
      const auto shipped = digest_of(module_directory() / (entry_.plugin + ".so"));
      code.version = {version_from(shipped.value_or(""))};
    } else {
      code.version = version_of(hash_of(files_), files_, root_);
    }
    if (const auto program = own_program(entry_)) code.program = name_in(code.root, *program);
    if (snapshot && files_.contains(code.program)) {
      code.program_is_copied = true;
      code.program_copy =
          snapshot->program(code.root, code.program, !source_.only_checks).value_or("");
    }
    code.config_file = config_file_;
    entry_.code = std::move(code);
  }

  void admit(const std::vector<std::string>& changes) {
    if (changes.empty()) return;
    if (!may_change() && source_.is_replay) {
      reject("the replay in {} cannot go on with a change of {}; pass --fresh to move it aside",
             config_.directory.string(), names_text(changes));
    }
    if (!may_change()) {
      reject(
          "the sweep in {} cannot resume with a change of {}, since old and new scores would not "
          "compare; undo that, pass --accept-changes to rank them together all the same, or pass "
          "--fresh to start again",
          config_.directory.string(), names_text(changes));
    }
    if (!earlier_.has_scores()) return;
    loaded_.notes.push_back(fmt::format("{} a change of {}",
                                        source_.only_checks ? "the sweep would accept" : "accepted",
                                        names_text(changes)));
  }

  // A sweep keeps its version for as long as its trials would read nothing new.
  std::string version_after(const std::vector<std::string>& changes) {
    const auto fits = [&](const CodeLedger& ledger) {
      return !ledger.has_met_edit() &&
             changed_files(ledger.listed(), config_, config_.directory).empty() &&
             changed_files(ledger.used(), config_, config_.directory).empty();
    };
    std::string last = earlier_.version() ? earlier_.version()->hash : "";
    if (!last.empty() && changes.empty() && !earlier_.is_in_doubt()) {
      const CodeLedger ledger(config_.directory, last);
      const bool is_empty = !ledger.exists() && !earlier_.has_scores();
      if (!is_empty && (fits(ledger) || !may_change())) return last;
    }
    std::string version = entry_.code.version.hash;
    if (!entry_.env.empty())
      version = version_from(version + encode(CodeFiles(entry_.env.begin(), entry_.env.end())));
    // The change may lie in a file that is not listed, such as one that git ignores.
    while (!source_.fresh &&
           ((version == last && !changes.empty()) || !fits(CodeLedger(config_.directory, version))))
      version = version_from(version);
    return version;
  }

  void tell_of_edits(const Snapshot& snapshot) {
    const fs::path sweep = snapshot.folder().parent_path().parent_path();
    std::vector<std::string> edited;
    for (const auto& [name, digest] : files_) {
      if (digest_of(fs::path(entry_.code.root) / name) != digest && !is_trial_output(sweep, name))
        edited.push_back(name);
    }
    if (edited.empty()) return;
    const std::string message =
        fmt::format("the trials run the snapshot in {}, without the edits made since to {}",
                    snapshot.folder().string(), names_text(edited));
    const CodeFiles used = earlier_.version()
                               ? CodeLedger(config_.directory, earlier_.version()->hash).used()
                               : CodeFiles{};
    const bool matters =
        std::ranges::any_of(edited, [&](const std::string& name) { return used.contains(name); });
    if (is_named_ || !matters) {
      loaded_.notes.push_back(fmt::format("{}; to run the code as it now is, {}", message,
                                          source_.is_replay ? "pass --set trial.snapshot=false"
                                          : is_named_
                                              ? "submit your own config with --accept-changes"
                                              : "pass --accept-changes"));
      return;
    }
    loaded_.findings.push_back(
        {slurm::Severity::warning, "code-changed", message,
         "pass --fresh to start again with the new code, or --accept-changes "
         "to go on with it and rank old and new scores together"});
  }

  void compare_with_replayed() {
    const auto replayed = source_.replayed_code();
    if (!replayed) return;
    const fs::path sweep = config_.directory.parent_path();
    const CodeLedger ledger(sweep, replayed->hash);
    const bool is_same = ledger.exists() ? changed_files(ledger.used(), config_, sweep).empty()
                                         : replayed->hash == entry_.code.version.hash;
    if (is_same) return;
    loaded_.findings.push_back({slurm::Severity::warning, "code-changed",
                                fmt::format("the code is now {}, but the trial ran {}",
                                            entry_.code.version.text(), replayed->text()),
                                "restore that code to get the same result"});
  }

  const ConfigSource& source_;
  Document& document_;
  LoadedConfig& loaded_;
  const Config& config_;
  Entry& entry_;
  EarlierCode earlier_;
  fs::path root_, config_file_;
  bool is_named_ = !entry_.snapshot_path.empty();  // By a stored config or a batch script.
  CodeFiles files_;                                // Those that the trials are to read.
};

}  // namespace

void discard_unused_snapshot(const LoadedConfig& loaded) {
  const fs::path snapshot = loaded.config.trial.entry.snapshot_path;
  // Another job may have begun the sweep meanwhile.
  if (loaded.made_below.empty() || list_directory(loaded.config.directory).size() > 1) return;
  std::error_code in_use;
  fs::remove_all(snapshot, in_use);
  fs::path folder = snapshot.parent_path();
  while (folder != loaded.made_below && fs::remove(folder, in_use)) folder = folder.parent_path();
}

void choose_code(const ConfigSource& source, Document& document, LoadedConfig& loaded) {
  loaded.findings = check_launcher(loaded.config);
  CodeChoice(source, document, loaded).make();
  loaded.config.trial.entry.use_copied_program();
  slurm::drop_ignored(loaded.findings, loaded.config.ignored_findings);
}

}  // namespace hpsweep

#include "launcher/startup/loading.hpp"

#include <algorithm>
#include <cstdio>

#include "core/base/error.hpp"
#include "core/comm/world.hpp"
#include "launcher/startup/code.hpp"
#include "launcher/startup/optuna_script.hpp"
#include "launcher/startup/system_reader.hpp"
#include "launcher/store/journal_outline.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/worker/runners/runner.hpp"
#include "sweep/config/encoding.hpp"
#include "sweep/config/section.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/policy/schedule/scheduler.hpp"
#include "sweep/policy/search/searcher.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

std::string read_config_file(const std::string& file) {
  std::error_code unknown;
  if (fs::is_directory(file, unknown)) {
    reject("{} is a directory; name a config file, such as {}", file,
           (fs::path(file) / layout::config).string());
  }
  auto bytes = read_file(file, Document::most_bytes + 1);
  if (!bytes) reject("cannot read the config {}: {}", file, std::generic_category().message(errno));
  if (bytes->size() > Document::most_bytes) {
    reject("{} is past the limit of 4 MiB for a config; keep bulky values in files of their own",
           file);
  }
  return std::move(*bytes);
}

// The config may be loaded twice, and the stream can be read only once.
std::string read_submitted_config() {
  static const std::string bytes = [] {
    std::string read(Document::most_bytes + 1, '\0');
    read.resize(std::fread(read.data(), 1, read.size(), stdin));
    return read;
  }();
  if (bytes.empty())
    reject("--stdin gave no config; let the launcher pass standard input on to rank 0");
  return bytes;
}

bool differs_from_file(const std::string& text, const std::string& file) {
  const auto bytes = read_file(file, Document::most_bytes);
  try {
    return bytes && trim(plain_text(*bytes)) != trim(text);
  } catch (const Error&) {
    return true;  // It is no longer text.
  }
}

void check_findings(const Document& document, const Config& config) {
  const std::vector<std::string> codes = slurm::finding_codes();
  for (const std::string& code : config.ignored_findings) {
    const bool known = std::ranges::count(codes, code) > 0;
    if (known && slurm::can_be_ignored(code)) continue;
    document.reject_at({"affinity", "ignore"},
                       known ? fmt::format("affinity.ignore has {}, which cannot be ignored "
                                           "because no trial could run; remove it",
                                           code)
                             : fmt::format("affinity.ignore has the unknown finding {}; {}",
                                           first_line(code, 60), suggestion(code, codes)));
  }
  for (const auto& [key, value] : config.slurm) {
    if (const auto problem = slurm::option_problem(key, value))
      document.reject_at({"slurm", key}, *problem);
  }
}

std::optional<DataLayout> check_data(const Document& document, const Config& config) {
  if (!config.data) return std::nullopt;
  try {
    return open_data(*config.data)->layout();
  } catch (const Error& error) {
    document.reject_at({"data", "path"}, error.what());
  }
}

// Reads the config with the searcher and the scheduler that the sweep has used so far. Returns
// nothing if the config names them, or if the defaults are those same ones.
std::optional<Config> read_with_stored_algorithms(Document& document, const Document& stored,
                                                  const fs::path& file, bool accept_changes) {
  const bool keeps_searcher = keep_stored_search(document, stored);
  if (!keep_stored_scheduler(document, stored) && !keeps_searcher) return std::nullopt;
  try {
    return read_config(document, file);
  } catch (const Error&) {
    // The old ones do not fit, as when a grid gets a continuous range, so they change too.
    if (accept_changes) return std::nullopt;
    throw;
  }
}

// Code that was written when only rank 0's reports counted may report anything on the other ranks.
// So such a sweep keeps that rule, until the user has chosen the other.
bool keeps_rank_zero_rule(const Config& config, const JournalOutline& outline) {
  if (config.trial.combine || !outline.predates_combine || !outline.config) return false;
  const Value* stored = outline.config->find({"trial", "combine"});
  return stored && lower_case(trim(to_plain_text(*stored))) == "first";
}

std::string bytes_of(const ConfigSource& source) {
  return source.text         ? source.text()
         : source.from_stdin ? read_submitted_config()
                             : read_config_file(source.file);
}

Document with_overrides(const std::string& bytes, const ConfigSource& source) {
  Document document(bytes, source.file, system_reader());
  const fs::path file = fs::absolute(source.file).lexically_normal();
  std::error_code unknown;
  // The copy in a sweep's directory resumes that sweep, wherever the directory has been moved.
  if (file.filename() == layout::config && document.find({"sweep", "directory"}) &&
      fs::exists(file.parent_path() / layout::journal, unknown)) {
    document.put({"sweep", "directory"}, {"."});
    document.mark_as_stored();
  }
  if (source.is_replay) document.mark_as_stored();
  for (const std::string& assignment : source.overrides) document.override_with(assignment);
  return document;
}

LoadedConfig read_settings(Document& document, const ConfigSource& source) {
  const fs::path file = fs::absolute(source.file).lexically_normal();
  Document as_new = document;
  Config config = read_config(as_new, file);
  const JournalOutline outline =
      source.fresh ? JournalOutline{} : outline_journal(config.directory);
  auto kept = outline.config ? read_with_stored_algorithms(document, *outline.config, file,
                                                           source.accept_changes)
                             : std::nullopt;
  if (kept) {
    config = std::move(*kept);
  } else {
    document = std::move(as_new);
  }
  if (keeps_rank_zero_rule(config, outline)) {
    document.put({"trial", "combine"}, {"first"});
    config.trial.combine = Combine::first;
  }
  config.accepts_changes = source.accept_changes;
  config.retries_failed = source.retry_failed;
  return {.config = std::move(config), .budget_changed = outline.budget_changed};
}

void find_code(Document& document, const ConfigSource& source, LoadedConfig& loaded) {
  const auto check_entry = [&] {
    if (const auto problem = entry_problem(loaded.config))
      document.reject_at({"trial", problem->key}, problem->message);
  };
  // A snapshot that exists stands in for the project's files, which may be gone.
  if (loaded.config.trial.entry.snapshot_path.empty()) check_entry();
  choose_code(source, document, loaded);
  check_entry();
}

// The script that is asked is the one that the trials will run, which may be a snapshot's.
std::vector<std::string> ask_optuna_script(Document& document, ConfigSource source) {
  Document bare = without_study(document);
  if (source.skips_optuna_script) {
    document = std::move(bare);
    return {};
  }
  source.only_checks = true;
  LoadedConfig loaded{.config = read_config(bare, fs::absolute(source.file).lexically_normal())};
  find_code(bare, source, loaded);
  return complete_from_script(document, loaded.config, source);
}

}  // namespace

LoadedConfig load_config(const ConfigSource& source) {
  const std::string bytes = bytes_of(source);
  Document document = with_overrides(bytes, source);
  std::vector<std::string> notes;
  if (awaits_script(document)) notes = ask_optuna_script(document, source);
  LoadedConfig loaded = read_settings(document, source);
  loaded.notes = std::move(notes);
  loaded.written = plain_text(bytes);
  const Config& config = loaded.config;
  for (const std::string& warning : config.warnings) loaded.notes.push_back("warning: " + warning);
  if (source.from_stdin && differs_from_file(loaded.written, source.file)) {
    loaded.notes.push_back(fmt::format(
        "{} has been edited since this job was submitted, and the job runs it as it was; to run "
        "the edit, submit a new script from hpsweep sbatch",
        source.file));
  }
  check_findings(document, config);
  loaded.data = check_data(document, config);
  find_code(document, source, loaded);
  loaded.text = stored_text(document, config);
  return loaded;
}

std::string sweep_directory(const std::string& path) {
  if (std::error_code unknown; !fs::is_regular_file(path, unknown)) return path;
  return sweep_directory(ConfigSource{.file = path});
}

fs::path sweep_directory(const ConfigSource& source) {
  Document document = with_overrides(bytes_of(source), source);
  if (awaits_script(document)) document = without_study(std::move(document));
  return read_config(document, fs::absolute(source.file).lexically_normal()).directory;
}

std::unique_ptr<DataSource> open_data(const DataConfig& data) {
  return open_data(data.format, data.path, !data.validation);
}

Dataset view_data(const Config& config, const DataLayout& layout,
                  std::span<const std::byte> memory) {
  Dataset data = view_data(layout, memory, config.data->validation, config.seed);
  data.limit_batches = config.data->limit_batches;
  return data;
}

slurm::Request resource_request(const LoadedConfig& loaded) {
  const Config& config = loaded.config;
  const Sizing& sizing = config.trial.sizing;
  return {sizing.most_ranks(),
          sizing.gpus_per_rank,
          config.bind,
          config.ignored_findings,
          loaded.budget_changed ? most_trials : config.all_trials(),
          config.trial.entry.kind != Entry::Kind::plugin,
          {sizing.sizes.begin(), sizing.sizes.end() - 1}};
}

slurm::BatchJob batch_job(const LoadedConfig& loaded, const ConfigSource& source) {
  const Config& config = loaded.config;
  std::vector<std::string> arguments{fs::absolute(source.file).lexically_normal()};
  for (const std::string& assignment : source.overrides)
    arguments.insert(arguments.end(), {"--set", assignment});
  if (const std::string& snapshot = config.trial.entry.snapshot_path; !snapshot.empty())
    arguments.insert(arguments.end(), {"--set", "trial.snapshot=" + to_toml({snapshot})});
  if (source.accept_changes) arguments.emplace_back("--accept-changes");
  slurm::BatchJob job{config.name, program_path(), config.directory,
                      arguments,   config.slurm,   resource_request(loaded)};
  job.join = source.join;
  job.config_text = loaded.written;
  if (source.fresh) job.first_flags.emplace_back("--fresh");
  if (source.retry_failed) job.first_flags.emplace_back("--retry-failed");
  return job;
}

}  // namespace hpsweep

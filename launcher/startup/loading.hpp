#pragma once

#include "core/base/files.hpp"
#include "core/data/source.hpp"
#include "slurm/batch.hpp"
#include "sweep/config/config.hpp"

namespace hpsweep {

struct ConfigSource {
  std::string file;
  std::vector<std::string> overrides;  // KEY=VALUE.
  std::function<std::string()> text;   // If set, it gives the text in place of the file.
  bool from_stdin = false;             // The text comes from standard input.
  bool join = false;
  bool fresh = false, retry_failed = false;
  bool accept_changes = false;
  bool only_checks = false;  // Nothing may be written.
  bool is_replay = false;
  bool skips_optuna_script = false;  // The config then lacks all that concerns the study.
  // What the replayed trial ran. It is known once `text` has been called.
  std::function<std::optional<CodeVersion>()> replayed_code;
};

struct LoadedConfig {
  Config config;
  std::string text;  // As it is stored.
  std::optional<DataLayout> data;
  // These are on rank 0 alone.
  std::string written;          // The text as the user wrote it.
  bool budget_changed = false;  // The sweep in the directory may have more trials than the config.
  std::vector<slurm::Finding> findings;
  std::vector<std::string> notes;
  fs::path
      made_below;  // If the snapshot has made the sweep's directory: the folder that was there.
};

// Reads the config, and checks it and the files that it names. Exits 2 on a mistake. It takes a
// snapshot of the code, if that is due.
LoadedConfig load_config(const ConfigSource& source);

// The path itself, unless it is a config: then that config's directory.
std::string sweep_directory(const std::string& path);
fs::path sweep_directory(const ConfigSource& source);

std::unique_ptr<DataSource> open_data(const DataConfig& data);
Dataset view_data(const Config& config, const DataLayout& layout,
                  std::span<const std::byte> memory);

slurm::Request resource_request(const LoadedConfig& loaded);
slurm::BatchJob batch_job(const LoadedConfig& loaded, const ConfigSource& source);

}  // namespace hpsweep

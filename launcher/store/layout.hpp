#pragma once

#include <fmt/format.h>

#include <array>

#include "core/base/files.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/history/records.hpp"

// The names inside a sweep's directory.
namespace hpsweep::layout {

constexpr const char *journal = "journal", *lock = "lock", *config = stored_config_name,
                     *trials_csv = "trials.csv", *metrics_csv = "metrics.csv",
                     *summary_csv = "summary.csv", *results = "results.h5", *best = "best.toml",
                     *checkpoints = "checkpoints", *logs = "logs", *trials = "trials",
                     *requests = "requests", *crashes = "crashes", *heartbeats = "pulses",
                     *report = "report.html", *tensorboard = "tensorboard",
                     *snapshots = "snapshots", *damaged_journal = "journal.damaged",
                     *rare_metrics_csv = "rare_metrics.csv", *pareto_csv = "pareto.csv",
                     *groups_csv = "groups.csv", *additions = "additions", *manifests = "manifests",
                     *jobs = "jobs", *top_replay = "replay-top", *ledger = "ledger",
                     *snapshot_origin = ".origin";

// The entries that a sweep writes over or deletes.
inline constexpr std::array replaced{config,           trials_csv, metrics_csv, summary_csv,
                                     results,          best,       requests,    crashes,
                                     rare_metrics_csv, pareto_csv, groups_csv};
// The folders that a sweep adds files to.
inline constexpr std::array filled{checkpoints, logs,      trials, tensorboard,
                                   additions,   manifests, ledger};

inline fs::path trial_directory(TrialId trial) { return fs::path(trials) / std::to_string(trial); }

// In a trial's directory: what its ranks have noted for the checkpoint that is about to be
// reported.
constexpr const char* new_notes = ".hpsweep-notes";
constexpr const char* first_note = "first";  // Among the notes of a checkpoint: that of rank 0.

inline fs::path log(TrialId trial) { return fs::path(logs) / fmt::format("{}.log", trial); }

// A log keeps at least this much of its head and of its tail, and never passes four times this.
constexpr std::size_t log_end_bytes = 256 << 10;
constexpr std::string_view log_gap = "\n[hpsweep: the middle of this log was left out]\n";
constexpr double log_open_seconds = 2;  // After a write, its writer closes it this soon.

inline fs::path checkpoint(const std::string& file) {
  return Checkpoint{.file = file}.is_users() ? fs::path(file) : fs::path(checkpoints) / file;
}

}  // namespace hpsweep::layout

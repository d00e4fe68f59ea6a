#include "launcher/views/results.hpp"

#include <algorithm>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/views/table_files.hpp"
#include "sweep/analysis/progress.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/history/spaces.hpp"

namespace hpsweep {
namespace {

constexpr std::int64_t best_format = 1, results_format = 2;

Value::Table best_table(const History& history, const Winner& won) {
  const TrialRecord& trial = history[won.trial];
  Value::Table best{{"format_version", {best_format}}, {"trial", {std::int64_t{trial.id}}}},
      metrics;
  if (won.score) best.push_back({"score", {*won.score}});
  if (won.repeats) {
    best.push_back({"configuration", {std::int64_t{trial.configuration}}});
    best.push_back({"count", {std::ssize(won.repeats->scored)}});
    best.push_back({"std", {won.repeats->score.deviation}});
    if (won.repeats->lost > 0) best.push_back({"lost", {std::int64_t{won.repeats->lost}}});
  }
  best.push_back({"epochs", {std::int64_t{trial.epochs()}}});
  if (measures_progress(history)) best.push_back({"progress", {trial.progress()}});
  if (history.objective().best_epoch)
    best.push_back({"best_epoch", {std::int64_t{trial.score_epoch}}});
  if (const Checkpoint* checkpoint = trial.scored_checkpoint())
    best.push_back({"checkpoint", {layout::checkpoint(checkpoint->file).string()}});
  for (const auto& [name, value] : scored_metrics(history, trial))
    metrics.push_back({name, {value}});
  best.push_back({"params", {won.params}});
  best.push_back({"metrics", {metrics}});
  return best;
}

std::string toml_lines(const Value::Table& table, bool with_sections) {
  std::string text;
  for (const auto& [name, value] : table) {
    text += with_sections && as<Value::Table>(value)
                ? fmt::format("\n[{}]\n{}", name, toml_lines(*as<Value::Table>(value), false))
                : fmt::format("{} = {}\n", toml_key(name), to_toml(value));
  }
  return text;
}

// None of these is synced: all are made again from the journal.
void write_all(const Config& config, const History& history, const Importances& importances,
               const DirectoryLock::Check& check_lock) {
  const fs::path& directory = config.directory;
  // A new leader deletes the temporary files that it finds. So if the lock is checked once the
  // temporary file is there, a leader that wakes from a freeze never replaces a newer table.
  const auto commit = [&](PendingFile& pending) {
    check_lock();
    pending.commit();
  };
  const auto write_table = [&](const char* name, const Table& table) {
    PendingFile pending(directory / name);
    write_csv(pending.create(), table);
    commit(pending);
  };
  const Table trials = trials_table(config, history), metrics = metrics_table(config, history);
  write_table(layout::trials_csv, trials);
  write_table(layout::metrics_csv, metrics);
  std::error_code missing;
  std::optional<Table> rare;
  if (count_rare_metrics(history) > 0) {
    write_table(layout::rare_metrics_csv, rare.emplace(rare_metrics_table(history)));
  } else {
    fs::remove(directory / layout::rare_metrics_csv, missing);
  }
  if (!config.objective.others.empty())
    write_table(layout::pareto_csv, rows_of(trials, history.pareto_front()));
  if (config.seeds_by_repeat) write_table(layout::summary_csv, summary_table(config, history));
  std::vector<TrialId> winners;
  Value::List groups;
  for (const GroupResult& group : group_results(config, history)) {
    Value::Table entry = group.winner ? best_table(history, *group.winner) : Value::Table();
    entry.push_back({"group", {group.values}});
    groups.push_back({std::move(entry)});
    if (group.winner) winners.push_back(group.winner->trial);
  }
  if (!groups.empty()) write_table(layout::groups_csv, rows_of(trials, winners));
  const auto won = winner(history, config.repeats);
  if (won) {
    PendingFile best(directory / layout::best);
    best.create().write(toml_lines(best_table(history, *won), true));
    commit(best);
  } else {
    fs::remove(directory / layout::best, missing);
  }

  PendingFile pending(directory / layout::results);
  Hdf5File file(pending.temporary(), Hdf5File::Mode::create, {.timeout_seconds = 5});
  file.set_attribute("/", "format_version", results_format);
  if (won) file.set_attribute("/", "best", to_json({best_table(history, *won)}));
  if (!groups.empty()) file.set_attribute("/", "groups", to_json({groups}));
  Value::Table importance;
  for (const ParameterImportance& measured : importances.shares)
    importance.push_back({measured.parameter, {measured.importance}});
  file.set_attribute("/", "importance", to_json({importance}));
  file.set_attribute("/", "why_no_importance", valid_utf8(importances.why_none));
  write_hdf5(file, "trials", trials);
  write_hdf5(file, "metrics", metrics);
  if (rare) write_hdf5(file, "rare_metrics", *rare);
  file.close();
  commit(pending);
}

}  // namespace

Results::Results(const Config& config, const History& history, DirectoryLock::Check check_lock)
    : config_(std::make_shared<Config>(config)),
      history_(history),
      check_lock_(std::move(check_lock)),
      began_(steady_seconds()),
      started_at_(began_),
      due_at_(began_ + 0.5) {}

void Results::poll(bool news) {
  stale_ = stale_ || news;
  if (!writer_.idle()) return;
  const double now = steady_seconds();
  if (!snapshots_.empty()) {
    snapshots_.clear();
    // At most a fortieth of the time, and less often as the sweep grows old.
    due_at_ = now + std::max(40 * (now - started_at_), std::clamp((now - began_) / 10, 1.0, 30.0));
  }
  if (stale_ && now >= due_at_) start_writing();
}

void Results::finish() { start_writing(); }

std::vector<ParameterImportance> Results::importances() const {
  return writer_.idle() ? *importances_ : std::vector<ParameterImportance>{};
}

void Results::start_writing() {
  stale_ = false;
  started_at_ = steady_seconds();
  snapshots_.push_back(std::make_shared<History>(history_));
  writer_.post([config = config_, snapshot = snapshots_.back(), importances = importances_,
                check = check_lock_] {
    const Config shown = config_for_views(*config, *snapshot);
    const Importances measured = parameter_importances(shown, *snapshot);
    *importances = measured.shares;
    with_retries([&] { write_all(shown, *snapshot, measured, check); });
  });
}

}  // namespace hpsweep

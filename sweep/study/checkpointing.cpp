#include "sweep/study/checkpointing.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <ranges>
#include <utility>

#include "sweep/history/repeats.hpp"

namespace hpsweep {
namespace {

bool may_run_again(const TrialRecord& trial) {
  return !trial.ended() || trial.state == TrialState::failed;
}

// A trial's own checkpoint may be a folder that holds another.
bool overlap(const std::string& a, const std::string& b) {
  return a == b || a.starts_with(b + "/") || b.starts_with(a + "/");
}

}  // namespace

bool copy_would_lose_score(const History& history, const TrialRecord& trial) {
  return history.objective().best_epoch && trial.copy_awaits() &&
         trial.score_epoch == trial.judged_epoch && !trial.scored_checkpoint();
}

Checkpointing::Checkpointing(const Config& config, const History& history, Emit emit)
    : config_(config), history_(history), emit_(std::move(emit)) {}

Retention& Checkpointing::retention_of(TrialId trial) {
  return retentions_.try_emplace(history_[trial].group, history_, config_).first->second;
}

CheckpointPlan Checkpointing::begin_run(TrialId trial, TimeLeft left, double now) {
  set_saved_at(trial, now);
  const std::vector<Checkpoint>& held = history_[trial].checkpoints;
  return plan_checkpoints(config_, {.next_may_be_last = next_may_be_last(
                                        history_[trial], held.empty() ? 0 : held.back().epoch),
                                    .time_left = left,
                                    .can_save = false});
}

CheckpointPlan Checkpointing::plan(TrialId trial, CheckpointFacts facts, double now) const {
  facts.next_may_be_last = next_may_be_last(history_[trial], history_[trial].epochs());
  facts.unsaved_seconds = now - saved_at_.at(trial);
  facts.earns_keeping = earns_keeping(history_[trial]);
  return plan_checkpoints(config_, facts);
}

CheckpointPlan Checkpointing::last_plan(TrialId trial, bool can_save) const {
  return plan(trial, {.verdict = history_[trial].verdict, .can_save = can_save},
              saved_at_.at(trial));
}

bool Checkpointing::next_may_be_last(const TrialRecord& trial, int epoch) const {
  const Extent now = trial.extent_at(epoch), before = trial.extent_at(std::max(epoch - 1, 0));
  const bool by_epochs = config_.objective.progress.kind == Progress::Kind::epochs;
  if (by_epochs && now == Extent::counted(epoch))
    return max_epochs(config_, trial.params).value_or(INT_MAX) <= epoch + 1;
  // Before the first report the interval is unknown, unless the sweep's trials report many times.
  if (epoch == 0) return history_.trials().epochs_done() <= history_.size();
  // Intervals vary, and saving once too often costs less than losing the last weights.
  const Extent next{now.trained + 1.5 * (now.trained - before.trained),
                    now.progress + 1.5 * (now.progress - before.progress)};
  return share_of_limit(config_, trial.params, next) >= 1;
}

bool Checkpointing::earns_keeping(const TrialRecord& trial) const {
  const bool ending = trial.is_ending();
  // Its score may yet come, from the code after its loop.
  if (ending && !trial.score && !trial.rows.empty())
    return config_.keep > 0 && !trial.scored_checkpoint();
  return (ending || config_.objective.best_epoch) && trial.score_epoch == trial.epochs() &&
         !trial.scored_checkpoint() && would_keep(trial);
}

void Checkpointing::saved(TrialId trial, const Checkpoint& checkpoint, double now) {
  set_saved_at(trial, now);
  emit_(Saved{trial, checkpoint});
  release_unneeded(trial);
}

// If the trial was cut off between a PBT copy and the checkpoint of its best epoch, it gives up the
// copy and trains that epoch again.
void Checkpointing::paused(TrialId trial) {
  saved_at_.erase(trial);
  const TrialRecord& record = history_[trial];
  if (copy_would_lose_score(history_, record) && would_keep(record)) release_latest(trial);
}

void Checkpointing::ended(TrialId trial, bool more_repeats_come) {
  saved_at_.erase(trial);
  release_unneeded(trial);
  const RepeatSummary sum = summarize_repeats(history_, history_[trial].configuration,
                                              more_repeats_come ? config_.repeats : 1);
  if (!sum.complete) return;
  for (const TrialId id : sum.trials) {
    if (!history_[id].checkpoints.empty() && !may_run_again(history_[id]))
      retention_of(id).enter(history_[id], merit_of(history_, sum));
  }
  while (const auto loser = retention_of(trial).evict()) release_all(*loser);
}

void Checkpointing::keep_only_the_best() {
  // The configurations whose further repeats will never come have yet to enter.
  for (TrialId trial = 0; config_.repeats > 1 && trial < history_.size(); ++trial) {
    if (history_[trial].checkpoints.empty() || may_run_again(history_[trial])) continue;
    retention_of(trial).enter(
        history_[trial],
        merit_of(history_,
                 summarize_repeats(history_, history_[trial].configuration, config_.repeats)));
  }
  for (auto& [group, retention] : retentions_) {
    retention.settle(group);
    while (const auto loser = retention.evict()) release_all(*loser);
  }
}

void Checkpointing::prepare_retry(TrialId trial) {
  // From its final checkpoint it would train no epoch, and so miss the metric once more.
  if (history_[trial].lacks_metric) return release_all(trial);
  // No correction of the code can bring back weights that are NaN.
  while (!history_[trial].checkpoints.empty() &&
         history_[trial].diverged_before(history_[trial].checkpoints.back()))
    release_latest(trial);
}

double Checkpointing::loss_of(const TrialRecord& trial, const Checkpoint& checkpoint) const {
  const Row* row = checkpoint.outdated ? nullptr : trial.row(checkpoint.epoch);
  // A window that was not yet full may have had a better mean than the score.
  const Objective& objective = history_.objective();
  if (objective.best_epoch && &checkpoint == trial.scored_checkpoint()) return -INFINITY;
  const auto value = !row             ? std::nullopt
                     : objective.mean ? history_.scores().objective_in(*row)
                                      : row->judged;
  return objective.loss(value.value_or(NAN));
}

// Null if the trial holds only other trials' checkpoints.
const Checkpoint* Checkpointing::best_checkpoint(const TrialRecord& trial) const {
  const Checkpoint& best = *std::ranges::min_element(
      trial.checkpoints, {},
      [&](const Checkpoint& it) { return std::pair(it.borrowed, loss_of(trial, it)); });
  return best.borrowed ? nullptr : &best;
}

// Those that hpsweep has a use for. The trial must hold at least one.
std::vector<const Checkpoint*> Checkpointing::needed(const TrialRecord& trial) const {
  const Checkpoint* latest = &trial.checkpoints.back();
  std::vector<const Checkpoint*> needed;
  if (history_.objective().best_epoch) {
    needed.push_back(best_checkpoint(trial));
  } else if (!latest->borrowed) {
    needed.push_back(latest);
  }
  if (may_run_again(trial)) {
    needed.push_back(latest);
    // If it is cut off before it has saved its best weights, it goes back to train them again.
    if (trial.checkpoints.size() > 1 && copy_would_lose_score(history_, trial))
      needed.push_back(latest - 1);
    // This is where prepare_retry() goes back to.
    const auto sound =
        std::find_if(trial.checkpoints.rbegin(), trial.checkpoints.rend(),
                     [&](const Checkpoint& it) { return !trial.diverged_before(it); });
    if (sound != trial.checkpoints.rend()) needed.push_back(&*sound);
  } else if (latest->may_be_reread() && !history_.objective().best_epoch) {
    // A script that reloads its best epoch has made that file its result, whatever sweep.score
    // says.
    const Checkpoint* best = best_checkpoint(trial);
    if (best && loss_of(trial, *best) < loss_of(trial, *latest)) needed.push_back(best);
  }
  std::erase(needed, nullptr);
  return needed;
}

void Checkpointing::release_unneeded(TrialId trial) {
  const TrialRecord& record = history_[trial];
  // Only the trial's own code knows which of its files it will read again.
  const auto is_in_use = [&](const Checkpoint& it) {
    return it.may_be_reread() && may_run_again(record);
  };
  if (std::ranges::all_of(record.checkpoints, is_in_use)) return;
  const std::vector<const Checkpoint*> kept = needed(record);
  std::vector<std::string> files;
  for (const Checkpoint& checkpoint : record.checkpoints) {
    const auto overlaps = [&](const Checkpoint* it) { return overlap(it->file, checkpoint.file); };
    if (!is_in_use(checkpoint) && std::ranges::none_of(kept, overlaps))
      files.push_back(checkpoint.file);
  }
  for (std::string& file : std::views::reverse(files)) release(trial, std::move(file));
}

void Checkpointing::release_latest(TrialId trial) {
  release(trial, history_[trial].checkpoints.back().file);
}

void Checkpointing::release_all(TrialId trial) {
  while (!history_[trial].checkpoints.empty()) release_latest(trial);
}

void Checkpointing::release(TrialId trial, std::string file) {
  if (history_.checkpoints().is_shared(file)) return emit_(Dropped{trial, std::move(file)});
  const auto held = std::ranges::find(history_[trial].checkpoints, file, &Checkpoint::file);
  emit_(
      Released{trial, std::move(file), held == history_[trial].checkpoints.end() ? 0 : held->crc});
}

}  // namespace hpsweep

#include "sweep/history/history.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

void advance_clock(TrialRecord& trial, double time) {
  if (trial.state == TrialState::running) trial.seconds += std::max(0.0, time - trial.last_seen);
  trial.last_seen = time;
}

// The name is later joined to a directory, and the file deleted. It is one of checkpoints/, or a
// path under the trial's own directory.
void check_file_name(TrialId trial, std::string_view name) {
  const auto parts = split(name, '/');
  const bool own = parts.size() > 2 && parts[0] == "trials" && parts[1] == std::to_string(trial);
  const auto is_odd = [](std::string_view part) {
    return part.empty() || part == "." || part == ".." || part.find('\0') != part.npos;
  };
  if (parts.empty() || (!own && parts.size() > 1) || std::ranges::any_of(parts, is_odd)) {
    fail("it names a file outside the checkpoints");
  }
}

void forget_checkpoint(TrialRecord& trial, const std::string& file) {
  std::erase_if(trial.checkpoints, [&](const Checkpoint& known) { return known.file == file; });
}

}  // namespace

std::string_view state_name(TrialState state) {
  constexpr std::array names{"running", "paused", "completed", "stopped", "failed"};
  return names[static_cast<int>(state)];
}

std::optional<double> Row::value(int metric) const {
  const auto found = std::ranges::find(values, metric, &std::pair<int, double>::first);
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

const Row* TrialRecord::row(int epoch) const {
  const auto found = std::ranges::lower_bound(rows, epoch, {}, &Row::epoch);
  return found != rows.end() && found->epoch == epoch ? &*found : nullptr;
}

const Checkpoint* TrialRecord::scored_checkpoint() const {
  const auto found = std::ranges::find_if(checkpoints, [&](const Checkpoint& checkpoint) {
    return checkpoint.epoch == score_epoch && !checkpoint.borrowed;
  });
  return found == checkpoints.end() ? nullptr : &*found;
}

History::History(Objective objective)
    : ranking_(std::move(objective)), other_metrics_(ranking_.objective().other_metrics()) {}

void History::set_objective(Objective objective) {
  ranking_ = Ranking(std::move(objective));
  other_metrics_ = this->objective().other_metrics();
  const auto index = metric_index_.find(this->objective().metric);
  objective_index_ = index == metric_index_.end() ? -1 : index->second;
  for (TrialId trial = 0; trial < size(); ++trial) score_again(edit(trial));
}

void History::apply(const Record& record) {
  std::visit(
      [this]<class Held>(const Held& held) {
        if constexpr (std::same_as<Held, Launched> || std::same_as<Held, Led>) {
          latest_time_ = held.time;  // By another job's clock.
        } else if constexpr (requires { held.time; }) {
          slot_seconds_ += jobs_.slots() * std::max(0.0, held.time - latest_time_);
          latest_time_ = std::max(latest_time_, held.time);
        }
        on(held);
      },
      record);
}

std::int64_t History::count_ended() const {
  return size() - count(TrialState::running) - count(TrialState::paused);
}

Metrics History::metrics_of(const Row& row) const {
  Metrics metrics;
  for (const auto& [index, value] : row.values) metrics.emplace_back(metric_names_[index], value);
  return metrics;
}

Metrics History::latest_metrics(const TrialRecord& trial, int epoch) const {
  std::map<int, double> latest;
  for (auto left = trial.rows.size(); left > 0 && latest.size() < metric_names_.size(); --left) {
    const Row& row = trial.rows[left - 1];
    if (row.epoch <= epoch) latest.insert(row.values.begin(), row.values.end());
  }
  return metrics_of({.values = {latest.begin(), latest.end()}});
}

std::optional<double> History::objective_in(const Row& row) const {
  return row.value(objective_index_);
}

std::vector<TrialId> History::trials_of(TrialId configuration) const {
  std::vector<TrialId> trials;
  for (TrialId id = latest_repeats_[configuration]; id >= 0; id = trials_[id]->earlier_repeat)
    trials.push_back(id);
  std::ranges::reverse(trials);
  return trials;
}

const Params& History::params_at(const TrialRecord& trial, int epoch) const {
  if (trial.copies.empty()) return trial.params;
  const auto later = std::ranges::lower_bound(trial.copies, epoch, {},
                                              [&](int index) { return copies_[index]->epoch; });
  return later == trial.copies.begin() ? trial.first_params : copies_[*std::prev(later)]->params;
}

TrialRecord& History::edit(TrialId trial) {
  if (trial < 0 || trial >= size()) fail("it names trial {}, which was never created", trial);
  auto& shared = trials_[trial];
  if (shared.use_count() > 1) shared = std::make_shared<TrialRecord>(*shared);
  return *shared;
}

void History::set_state(TrialRecord& trial, TrialState state) {
  if (state < TrialState::running || state > TrialState::failed) fail("it has an unknown state");
  --counts_[static_cast<int>(trial.state)];
  ++counts_[static_cast<int>(state)];
  trial.state = state;
  trial.cut_off = false;
  running_.erase(trial.id);
  if (state == TrialState::running) running_.insert(trial.id);
}

void History::count_progress(const TrialRecord& trial) {
  ++progress_;
  if (JobRecord* job = jobs_.edit(trial.job)) ++job->progress;
}

void History::add_values(Row& row, const Metrics& metrics) {
  const auto earlier = std::ssize(row.values);
  row.values.reserve(row.values.size() + metrics.size());
  for (const auto& [name, value] : metrics) {
    const auto [entry, is_new] = metric_index_.try_emplace(name, metric_names_.size());
    if (is_new) metric_names_.push_back(name);
    if (is_new && name == objective().metric) objective_index_ = entry->second;
    const auto end = row.values.begin() + earlier;
    const auto known =
        std::ranges::find(row.values.begin(), end, entry->second, &std::pair<int, double>::first);
    if (known != end) {
      known->second = value;
    } else {
      row.values.emplace_back(entry->second, value);
    }
  }
}

TrialRecord& History::create(TrialId trial, TrialId configuration, const Params& params) {
  if (trial != size()) fail("it creates trial {} where {} is due", trial, size());
  if (configuration < 0 || configuration > configurations())
    fail("it repeats a configuration that was never created");
  if (configuration == configurations()) latest_repeats_.push_back(-1);
  ++counts_[static_cast<int>(TrialState::paused)];
  TrialRecord& created = *trials_.emplace_back(std::make_shared<TrialRecord>(
      TrialRecord{.id = trial,
                  .params = params,
                  .configuration = configuration,
                  .earlier_repeat = std::exchange(latest_repeats_[configuration], trial)}));
  set_origin(created);
  return created;
}

void History::on(const Created& record) { create(record.trial, configurations(), record.params); }

void History::on(const Repeated& record) {
  create(record.trial, record.configuration, record.params).repeat = record.repeat;
}

void History::undo_copies_from(TrialRecord& trial, int epoch) const {
  while (!trial.copies.empty() && copies_[trial.copies.back()]->epoch >= epoch) {
    trial.copies.pop_back();
    trial.params = trial.copies.empty() ? trial.first_params : copies_[trial.copies.back()]->params;
  }
}

void History::on(const Started& record) {
  TrialRecord& trial = edit(record.trial);
  advance_clock(trial, record.time);
  set_state(trial, TrialState::running);
  ++trial.runs;
  trial.slot = record.slot;
  trial.job = jobs_.with_slot(record.slot);
  trial.code = trial.job < 0 ? -1 : jobs_.all()[trial.job].code;
  trial.saves = 0;
  trial.seconds_before_run = trial.seconds;
  trial.has_reported = trial.asked_to_stop = false;
  // A trial that has lost a checkpoint goes back to the parameters of the latest one that is left.
  const Checkpoint* from = trial.checkpoints.empty() ? nullptr : &trial.checkpoints.back();
  undo_copies_from(trial, from ? from->epoch + (from->follows_copy ? 1 : 0) : 0);
}

void History::on(const Versioned& record) {
  const auto index = std::ranges::find(code_versions_, record.code) - code_versions_.begin();
  if (record.trial) {
    edit(*record.trial).code = static_cast<int>(index);
  } else if (JobRecord* job = jobs_.edit(static_cast<int>(jobs_.all().size()) - 1)) {
    job->code = static_cast<int>(index);
  }
  if (index == std::ssize(code_versions_)) code_versions_.push_back(record.code);
}

void History::on(const Reported& record) {
  TrialRecord& trial = edit(record.trial);
  if (record.epoch < 1) fail("it reports epoch {}", record.epoch);
  advance_clock(trial, record.time);
  if (JobRecord* job = jobs_.edit(trial.job); !std::exchange(trial.has_reported, true) && job)
    ++job->reporting_runs;
  epochs_done_ += record.epoch - trial.epochs();
  if (trial.epochs() >= record.epoch) {
    std::erase_if(trial.rows, [&](const Row& row) { return row.epoch >= record.epoch; });
    score_again(trial);
  }
  Row& row = trial.rows.emplace_back(Row{record.epoch, record.seconds});
  add_values(row, record.metrics);
  score_row(trial, row);
  if (record.epoch > trial.judged_epoch) {
    trial.judged_epoch = record.epoch;
    trial.verdict = record.verdict;
  }
}

void History::on(const Amended& record) {
  TrialRecord& trial = edit(record.trial);
  const Row* row = trial.row(record.epoch);
  if (!row) fail("it amends epoch {}, which was never reported", record.epoch);
  const auto earlier = std::ssize(row->values);
  add_values(const_cast<Row&>(*row), record.metrics);
  const Row added{.epoch = row->epoch,
                  .values = {row->values.begin() + earlier, row->values.end()}};
  const auto is_amended = [&](const std::string& name) { return find_named(record.metrics, name); };
  const bool only_adds = row == &trial.rows.back() && added.values.size() == record.metrics.size();
  if (is_amended(objective().metric) ||
      (!only_adds && std::ranges::any_of(other_metrics_, is_amended))) {
    score_again(trial);
  } else if (only_adds) {
    // A trial may amend every epoch, so this case must not walk all its rows.
    add_to_sums(trial, added);
  }
}

void History::on(const Concluded& record) {
  TrialRecord& trial = edit(record.trial);
  if (trial.verdict == Verdict::pause) undo_copies_from(trial, record.epoch);
  trial.judged_epoch = record.epoch;
  trial.verdict = record.verdict;
}

void History::on(const Saved& record) {
  check_file_name(record.trial, record.checkpoint.file);
  TrialRecord& trial = edit(record.trial);
  // Listed twice, a file that was written again would be released with its older self.
  forget_checkpoint(trial, record.checkpoint.file);
  // A checkpoint that the trial wrote while pausing goes before the donor's, from which it resumes.
  const bool copy_awaits = trial.copy_awaits();
  trial.checkpoints.insert(trial.checkpoints.end() - (copy_awaits ? 1 : 0), record.checkpoint)
      ->follows_copy = !copy_awaits;
  ++trial.saves;
  count_progress(trial);
}

void History::on(const Released& record) {
  TrialRecord& trial = edit(record.trial);
  // The name of a file that the trial holds was checked when the trial or its donor saved it.
  if (std::ranges::count(trial.checkpoints, record.file, &Checkpoint::file) == 0)
    check_file_name(record.trial, record.file);
  forget_checkpoint(trial, record.file);
}

void History::on(const Dropped& record) {
  forget_checkpoint(edit(record.trial), record.file);
  const auto shared = borrowers_.find(record.file);
  if (shared != borrowers_.end() && --shared->second == 0) borrowers_.erase(shared);
}

void History::on(const Copied& record) {
  const TrialRecord& donor = edit(record.donor);
  if (donor.checkpoints.empty()) fail("it copies trial {}, which has no checkpoint", donor.id);
  Checkpoint checkpoint = donor.checkpoints.back();
  TrialRecord& trial = edit(record.trial);
  copies_.push_back(
      std::make_shared<Copy>(Copy{trial.id, donor.id, trial.epochs(), checkpoint.epoch,
                                  donor.copies.empty() ? -1 : donor.copies.back(), record.params}));
  if (trial.copies.empty()) trial.first_params = trial.params;
  trial.copies.push_back(static_cast<int>(copies_.size()) - 1);
  trial.params = record.params;
  if (trial.id == donor.id) return;
  // A trial may borrow the same file twice in a row, and then counts as one borrower.
  if (std::ranges::count(trial.checkpoints, checkpoint.file, &Checkpoint::file) == 0)
    ++borrowers_[checkpoint.file];
  forget_checkpoint(trial, checkpoint.file);
  checkpoint.epoch = trial.epochs();
  checkpoint.borrowed = checkpoint.follows_copy = true;
  trial.checkpoints.push_back(std::move(checkpoint));
  count_progress(trial);
}

void History::on(const Promoted& record) { edit(record.trial).verdict = Verdict::proceed; }

void History::on(const Ended& record) {
  TrialRecord& trial = edit(record.trial);
  advance_clock(trial, record.time);
  // Early failures point to a bad node. A trial that crashed its job does not count: it is no
  // longer running when it fails.
  if (JobRecord* job = jobs_.edit(trial.job); job && record.state == TrialState::failed &&
                                              trial.state == TrialState::running &&
                                              !trial.has_reported)
    job->early_failures.push_back(trial.id);
  set_state(trial, record.state);
  if (!record.error.empty()) {
    ++trial.failures;
    trial.failed_run = trial.runs;
  }
  trial.error = record.state == TrialState::failed ? record.error : "";
  if (trial.ended()) trial.rows.shrink_to_fit();
  // A trial that failed, or was pruned before any report, may not have asked for all parameters.
  if (trial.proposed && trial.ended() && record.error.empty() && !trial.rows.empty())
    asked_.learn(trial.params);
  if (trial.ended() || !record.error.empty()) count_progress(trial);
}

void History::on(const Reopened& record) {
  TrialRecord& trial = edit(record.trial);
  set_state(trial, TrialState::paused);
  trial.failures = 0;
  trial.was_reopened = true;
  trial.error.clear();
}

// It counts as progress, since the trial fails after a few of these and the sweep goes on.
void History::on(const Killed& record) {
  TrialRecord& trial = edit(record.trial);
  trial.killed_run = trial.runs;
  count_progress(trial);
}

void History::on(const Noted& record) {
  TrialRecord& trial = edit(record.trial);
  for (const auto& [name, value] : record.notes) {
    if (std::ranges::count(note_names_, name) == 0) note_names_.push_back(name);
    if (Value* earlier = find_named(trial.notes, name)) {
      *earlier = value;
    } else {
      trial.notes.push_back({name, value});
    }
  }
}

void History::on(const Skipped& record) {
  on(Noted{record.trial, {{"skipped", {record.reason}}}});
  TrialRecord& trial = edit(record.trial);
  if (!std::exchange(trial.skipped, true) && trial.earlier_repeat < 0) ++skipped_configurations_;
  trial.score.reset();
  trial.other_scores.clear();
}

std::int64_t planned_configurations(const Config& config, const History& history) {
  const std::int64_t most = config.trials_asked.value_or(most_trials);
  const std::int64_t own =
      config.trials == most ? most : std::min(most, config.trials + history.unlisted());
  return own + history.added_trials();
}

std::int64_t configuration_budget(const Config& config, const History& history) {
  return planned_configurations(config, history) +
         std::min<std::int64_t>(history.skipped_configurations(), most_free_skips(config));
}

std::int64_t trial_budget(const Config& config, const History& history) {
  const std::int64_t most = configuration_budget(config, history) * config.repeats;
  // A grid or a list may have had no points to take the skipped ones' place.
  const bool is_done = history.closed() && history.closed()->state == "done";
  return is_done ? std::clamp<std::int64_t>(history.size(), config.all_trials(), most) : most;
}

double share_done(const Config& config, const History& history) {
  const bool by_epochs = config.epochs &&
                         (!config.scheduler.intervenes || config.scheduler.changes_params) &&
                         config.trial_rules.empty() && history.count(TrialState::failed) == 0 &&
                         history.skipped_configurations() == 0;
  // Under promotion a trial does not end before the sweep does.
  const double trials = config.scheduler.pauses_trials
                            ? history.size() - history.count(TrialState::running)
                            : history.count_ended();
  return (by_epochs ? 1.0 * history.epochs_done() / *config.epochs : trials) /
         trial_budget(config, history);
}

}  // namespace hpsweep

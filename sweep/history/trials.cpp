#include "sweep/history/trials.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/base/error.hpp"

namespace hpsweep {
namespace {

void advance_clock(TrialRecord& trial, double time) {
  const double seconds =
      trial.state == TrialState::running ? std::max(0.0, time - trial.last_seen) : 0;
  trial.seconds += seconds;
  trial.loaded_seconds += trial.load * seconds;
  trial.last_seen = time;
}

// The run trains the epochs after its checkpoint, also those that earlier runs have trained.
void set_ranks(TrialRecord& trial, int ranks) {
  const int epoch = trial.checkpoints.empty() ? 0 : trial.checkpoints.back().epoch;
  int before = std::exchange(trial.ranks, ranks);
  for (; !trial.resizes.empty() && trial.resizes.back().epoch >= epoch; trial.resizes.pop_back())
    before = trial.resizes.back().from;
  if (epoch > 0 && before != ranks) trial.resizes.push_back({epoch, before, ranks});
}

}  // namespace

std::vector<TrialId> Trials::trials_of(TrialId configuration) const {
  std::vector<TrialId> trials;
  for (TrialId id = latest_repeats_[configuration]; id >= 0; id = trials_[id]->earlier_repeat)
    trials.push_back(id);
  std::ranges::reverse(trials);
  return trials;
}

TrialRecord& Trials::edit(TrialId trial) {
  if (trial < 0 || trial >= size()) fail("it names trial {}, which was never created", trial);
  auto& shared = trials_[trial];
  if (shared.use_count() > 1) shared = std::make_shared<TrialRecord>(*shared);
  return *shared;
}

void Trials::set_state(TrialRecord& trial, TrialState state) {
  if (state < TrialState::running || state > TrialState::failed) fail("it has an unknown state");
  --counts_[static_cast<int>(trial.state)];
  ++counts_[static_cast<int>(state)];
  trial.state = state;
  trial.cut_off = false;
  running_.erase(trial.id);
  if (state == TrialState::running) running_.insert(trial.id);
}

TrialRecord& Trials::create(TrialId trial, TrialId configuration, const Params& params) {
  if (trial != size()) fail("it creates trial {} where {} is due", trial, size());
  if (configuration < 0 || configuration > configurations())
    fail("it repeats a configuration that was never created");
  if (configuration == configurations()) latest_repeats_.push_back(-1);
  ++counts_[static_cast<int>(TrialState::paused)];
  return *trials_.emplace_back(std::make_shared<TrialRecord>(
      TrialRecord{.id = trial,
                  .params = params,
                  .configuration = configuration,
                  .earlier_repeat = std::exchange(latest_repeats_[configuration], trial)}));
}

void Trials::on(const Created& record) { create(record.trial, configurations(), record.params); }

void Trials::on(const Repeated& record) {
  TrialRecord& trial = create(record.trial, record.configuration, record.params);
  trial.repeat = record.repeat;
  if (trial.earlier_repeat >= 0)
    trial.least_gpu_share = trials_[trial.earlier_repeat]->least_gpu_share;
}

void Trials::on(const Enlarged& record) {
  if (!(record.gpu_share > 0 && record.gpu_share <= 1)) fail("it has an invalid share of a GPU");
  edit(record.trial).least_gpu_share = record.gpu_share;
  any_enlarged_ = true;
}

void Trials::on(const Started& record, const Jobs& jobs) {
  TrialRecord& trial = edit(record.trial);
  advance_clock(trial, record.time);
  set_state(trial, TrialState::running);
  ++trial.runs;
  trial.slot = record.slot;
  set_ranks(trial, record.ranks);
  trial.load = record.load;
  trial.job = jobs.with_slot(record.slot);
  trial.code = trial.job < 0 ? -1 : jobs.all()[trial.job].code;
  trial.saves = 0;
  trial.seconds_before_run = trial.seconds;
  trial.has_reported = trial.asked_to_stop = false;
}

void Trials::on(const Adopted& record, const Jobs& jobs) {
  TrialRecord& trial = edit(record.trial);
  set_state(trial, TrialState::running);
  trial.slot = record.slot;
  trial.job = jobs.with_slot(record.slot);
  trial.loaded_seconds += trial.load * (trial.seconds_before_run + record.seconds - trial.seconds);
  trial.seconds = trial.seconds_before_run + record.seconds;
  trial.last_seen = record.time;
}

void Trials::on(const Reported& record) {
  TrialRecord& trial = edit(record.trial);
  if (record.epoch < 1) fail("it reports epoch {}", record.epoch);
  if (record.extent && !(std::isfinite(record.extent->progress) && record.extent->trained >= 0 &&
                         record.extent->trained <= std::numeric_limits<int>::max()))
    fail("it reports a progress that is no number");
  advance_clock(trial, record.time);
  trial.has_reported = true;
  epochs_done_ += record.epoch - trial.epochs();
  if (record.epoch <= trial.judged_epoch) return;
  trial.judged_epoch = record.epoch;
  trial.verdict = record.verdict;
  trial.kills = 0;
}

void Trials::on(const Concluded& record) {
  TrialRecord& trial = edit(record.trial);
  trial.judged_epoch = record.epoch;
  trial.verdict = record.verdict;
}

void Trials::on(const Ended& record) {
  TrialRecord& trial = edit(record.trial);
  advance_clock(trial, record.time);
  set_state(trial, record.state);
  if (!record.error.empty()) {
    ++trial.failures;
    trial.failed_run = trial.runs;
    trial.failed_seconds = trial.seconds;
  }
  trial.error = record.state == TrialState::failed ? record.error : "";
  trial.lacks_metric = trial.error.starts_with(Ended::missing_metric);
  if (trial.ended()) trial.rows.shrink_to_fit();
}

void Trials::on(const Reopened& record) {
  TrialRecord& trial = edit(record.trial);
  if (trial.state == TrialState::stopped) {
    trial.verdict = Verdict::proceed;
    trial.asked_to_stop = false;
  }
  set_state(trial, TrialState::paused);
  trial.failures = trial.kills = 0;
  trial.was_reopened = true;
  trial.error.clear();
  trial.lacks_metric = false;
}

void Trials::on(const Killed& record) {
  TrialRecord& trial = edit(record.trial);
  trial.killed_run = trial.runs;
  ++trial.kills;
}

void Trials::on(const Waited& record) {
  if (!(record.seconds >= 0)) fail("it has waited for {} seconds", record.seconds);
  waited_seconds_ += edit(record.trial).load * record.seconds;
}

void Trials::on(const Noted& record) {
  TrialRecord& trial = edit(record.trial);
  for (const auto& [name, value] : record.notes) {
    if (std::ranges::count(note_names_, name) == 0) note_names_.push_back(name);
    set_named(trial.notes, name, value);
  }
}

void Trials::on(const Skipped& record) {
  on(Noted{record.trial, {{"skipped", {record.reason}}}});
  TrialRecord& trial = edit(record.trial);
  if (!std::exchange(trial.skipped, true) && trial.earlier_repeat < 0) ++skipped_configurations_;
  trial.score.reset();
  trial.other_scores.clear();
  trial.result.clear();
}

void Trials::on(const GpuUsed& record) {
  edit(record.trial).gpu.add(record.use);
  gpu_.add(record.use);
}

void Trials::on(const Changed& record) {
  for (const TrialId id : record.going_on) {
    TrialRecord& trial = edit(id);
    set_state(trial, TrialState::paused);
    trial.verdict = Verdict::proceed;
  }
}

void Trials::pause_running() {
  while (!running_.empty()) set_state(edit(*running_.begin()), TrialState::paused);
}

void Trials::cut_off(const JobRecord& job) {
  for (const TrialId id : std::set(running_)) {
    if (!job.has_slot(trials_[id]->slot)) continue;
    set_state(edit(id), TrialState::paused);
    edit(id).cut_off = true;
    cut_off_.push_back(id);
  }
}

void Trials::give_up_cut_off_runs() {
  for (const TrialId id : std::exchange(cut_off_, {})) edit(id).cut_off = false;
}

}  // namespace hpsweep

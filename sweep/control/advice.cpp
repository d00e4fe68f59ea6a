#include "sweep/control/advice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/history/sizes.hpp"

namespace hpsweep {

Advice::Advice(Study& study, Outbox& outbox)
    : study_(study), config_(study.config()), history_(study.history()), outbox_(outbox) {
  for (const Parameter& parameter : config_.space) {
    if (parameter.searched()) times_unread_[parameter.name] = 0;
  }
  // A parameter also has its effect through those that are derived from it.
  for (const Parameter& parameter : config_.space.derived) {
    for (const std::string& input : std::get<Expression>(parameter.domain).inputs())
      times_unread_.erase(input);
  }
}

void Advice::trial_returned(const TrialRecord& trial,
                            const std::optional<std::vector<std::string>>& unread) {
  if (trial.score && !std::isfinite(*trial.score)) ++nan_scores_;
  warn_of_scored_report(trial);
  if (!unread && !trial.proposed) return;
  for (const Value::Entry& param : trial.offered()) {
    const auto entry = times_unread_.find(param.name);
    if (entry == times_unread_.end()) continue;
    if (unread ? std::ranges::count(*unread, param.name) > 0
               : !find_named(trial.params, param.name)) {
      ++entry->second;
    } else {
      times_unread_.erase(entry);
    }
  }
}

// The score is always of a real report. Only the trial's code can move that report.
void Advice::warn_of_scored_report(const TrialRecord& trial) {
  constexpr double clear_excess = 1.1;
  const Progress& unit = config_.objective.progress;
  if (unit.kind != Progress::Kind::epochs &&
      trial.progress() > clear_excess * unit.limit(trial.params).value_or(INFINITY)) {
    outbox_.warn_once(fmt::format(
        "a trial's last report is over a tenth past sweep.max_progress, so its score is of more "
        "training than other trials may get; end the last interval where {} is at the limit",
        unit.name));
  }
  if (config_.objective.best_epoch && !trial.scored_checkpoint() && !trial.checkpoints.empty() &&
      !trial.checkpoints.back().is_users() && trial.extent().trained < trial.epochs()) {
    outbox_.warn_once(
        "a trial's best report is from the middle of a pass of epochs(), which saves only as a "
        "pass ends, so those weights are not kept; make each pass end at a report of the metric");
  }
}

void Advice::trial_gave_result(const TrialRecord& trial) {
  const Objective& objective = config_.objective;
  const Checkpoint* kept = trial.scored_checkpoint();
  if (trial.result.empty() || !kept || kept->is_users() || objective.best_epoch ||
      objective.loss(*trial.score) != trial.least_loss)
    return;
  outbox_.warn_once(fmt::format(
      "the function returns the {} of its best epoch, which is its score, but its checkpoint has "
      "the "
      "last epoch's weights; to keep the best epoch's, set sweep.score = \"best\" in a new sweep",
      objective.metric));
}

void Advice::disk_is_slow(double access_seconds) {
  if (std::exchange(has_named_disk_, true)) return;
  outbox_.find(
      {"slow-disk",
       fmt::format("the file system of sweep.directory takes {:.0f} ms to read or write a small "
                   "file, so trials wait when they start, save and end",
                   1000 * access_seconds),
       "if the summary shows much waiting, move sweep.directory to a faster file system that all "
       "nodes share, or tell the site's administrators"});
}

void Advice::give_on_job(JobState& job, Time now, bool at_end) {
  for (const GpuUsed& used : job.gpu_watch().take_records(now.awake, at_end)) study_.note(used);
  if (auto finding = job.starvation_watch().take_finding(job.watchdog(), now.awake, at_end))
    outbox_.find(std::move(*finding));
  for (Found& finding : job.gpu_watch().take_findings(at_end)) outbox_.find(std::move(finding));
}

void Advice::give_on_sweep(const std::list<JobState>& jobs, Time now, bool at_end) {
  warn_of_bad_slots(jobs);
  warn_of_waiting_trials();
  spelling_.give(now.awake, at_end);
  for (const auto& warning : {take_unread_warning(at_end), take_nan_warning(at_end)}) {
    if (warning) outbox_.notify(Notice::Kind::warning, *warning);
  }
  for (const Found& finding : outbox_.findings()) {
    if (std::ranges::count(history_.jobs().findings(), finding.code, &Found::code) == 0)
      study_.note(finding);
  }
}

void Advice::warn_of_bad_slots(const std::list<JobState>& jobs) {
  for (const auto& warning : study_.health().take_warnings()) {
    const auto job = std::ranges::find_if(jobs, [&](const JobState& any) {
      return any.slots().with_number(warning.slot) != nullptr;
    });
    if (job == jobs.end()) continue;
    const std::string slot = job->describe(*job->slots().with_number(warning.slot));
    const std::string text =
        warning.broken ? fmt::format(
                             "warning: {} gets no more trials, because a trial that failed there "
                             "worked on another slot; all that failed there will run again",
                             slot)
                       : fmt::format(
                             "warning: several trials in a row have failed at once on {}; it "
                             "stays idle until one of them has been tried on another slot",
                             slot);
    outbox_.on_behalf_of(*job, [&] { outbox_.notify(Notice::Kind::warning, text); });
  }
}

void Advice::warn_of_waiting_trials() {
  const auto& queues = study_.policy().waiting().queues();
  if (queues.empty()) return;
  const std::set<int> offered = sizes_on_offer(history_.jobs());
  const auto is_told = [&](const auto& queue) {
    const int size = queue.first.ranks;
    return size == 0 || offered.contains(size) || awaited_sizes_.contains(size);
  };
  if (std::ranges::all_of(queues, is_told)) return;
  for (const SizeWait& wait : size_waits(config_.trial.sizing, history_, offered)) {
    if (!awaited_sizes_.insert(wait.ranks).second) continue;
    const Found found = wait.finding();
    outbox_.notify(Notice::Kind::warning,
                   fmt::format("warning: {}; {}", found.message, found.remedy));
  }
}

std::optional<std::string> Advice::take_nan_warning(bool at_end) {
  constexpr int enough_trials = 8;
  if (!watches_for_nan_ || nan_scores_ < (at_end ? 1 : enough_trials)) return std::nullopt;
  watches_for_nan_ = false;
  for (TrialId id = 0; id < history_.size(); ++id) {
    if (history_[id].ended() && std::isfinite(history_[id].score.value_or(NAN))) return {};
  }
  return fmt::format(
      "warning: {0} is NaN or infinite in every trial that has ended, so none can be the best; "
      "look at a trial's log, and check the learning rate's range and how {0} is computed",
      config_.objective.metric);
}

std::optional<std::string> Advice::take_unread_warning(bool at_end) {
  // One trial is too few: a plugin reads `momentum` only if the optimizer is SGD.
  constexpr int enough_trials = 8;
  std::vector<std::string> names;
  std::erase_if(times_unread_, [&](const auto& entry) {
    return entry.second >= (at_end ? 1 : enough_trials) &&
           (names.push_back("params." + entry.first), true);
  });
  if (names.empty()) return std::nullopt;
  return fmt::format(
      "warning: no trial has read {}, so searching {} changes nothing; check the spelling against "
      "the name that the {} reads",
      first_line(join(names), 300), names.size() == 1 ? "it" : "them",
      config_.objective.returned ? "objective" : "plugin");
}

}  // namespace hpsweep

#include "sweep/study/node_health.hpp"

#include <algorithm>
#include <cmath>
#include <variant>

namespace hpsweep {
namespace {

// The other slots may be busy for hours, and the slot that rests may be sound.
constexpr double longest_rest_seconds = 600;

}  // namespace

void NodeHealth::observe(const Record& record) {
  if (any_report_) return;
  const std::string& metric = config_.objective.metric;
  if (const auto* report = std::get_if<Reported>(&record)) {
    any_report_ = metric.empty() || find_named(report->metrics, metric) != nullptr;
  } else if (const auto* amended = std::get_if<Amended>(&record)) {
    any_report_ = history_[amended->trial].score.has_value();
  }
}

void NodeHealth::clear(int slot) {
  suspects_.erase(slot);
  streaks_.erase(slot);
}

std::vector<TrialId> NodeHealth::worked(TrialId trial) {
  proven_.insert(history_[trial].slot);
  clear(history_[trial].slot);
  const auto broken = tested_by(trial);
  if (!broken) return {};
  warnings_.push_back({*broken, true});
  return mark_broken(*broken);
}

std::vector<TrialId> NodeHealth::mark_broken(int slot) {
  std::vector<TrialId> victims = std::move(streaks_[slot].trials);
  clear(slot);
  broken_.insert(slot);
  return victims;
}

void NodeHealth::failed(TrialId trial, double now) {
  const TrialRecord& record = history_[trial];
  if (!any_report_) ++failures_before_report_;
  if (record.state != TrialState::running) return;  // It crashed an earlier launch.
  if (!any_report_) failed_at_[record.slot] = now;
  if (record.has_reported) return;
  if (const auto sound = tested_by(trial)) {
    clear(*sound);
    suspect_after_ *= 2;
    return;
  }
  Streak& streak = streaks_[record.slot];
  streak.trials.push_back(trial);
  streak.failed_at = now;
  if (streak.trials.size() >= suspect_after_ && suspects_.insert(record.slot).second &&
      history_.trials().running().size() > 1)
    warnings_.push_back({record.slot, false});
}

void NodeHealth::suspect_unproven_slots() {
  for (const auto& [slot, streak] : streaks_) {
    if (streak.trials.size() > 1 && !proven_.contains(slot)) suspects_.insert(slot);
  }
}

void NodeHealth::clear_suspects() {
  if (suspects_.empty()) return;
  suspects_.clear();
  streaks_.clear();
  suspect_after_ *= 2;
}

void NodeHealth::forget(const JobRecord& job) {
  for (int slot = job.joined.first_slot; job.has_slot(slot); ++slot) {
    clear(slot);
    proven_.erase(slot);
    broken_.erase(slot);
    // That trials have failed on some slot still counts.
    if (const auto failure = failed_at_.extract(slot)) failed_at_[-1] = failure.mapped();
  }
}

bool NodeHealth::too_many_failed() const {
  const int failures = any_report_ ? failures_by_unknown_metric_ : failures_before_report_;
  return config_.give_up_after > 0 && failures >= config_.give_up_after;
}

bool NodeHealth::takes_work(int slot, double now) const {
  if (too_many_failed()) {
    // With no failure on any slot, the failures were crashes that ended earlier launches.
    if (failed_at_.empty()) return false;
    const auto failed = failed_at_.find(slot);
    if (failed != failed_at_.end() && now < failed->second + longest_rest_seconds) return false;
  }
  if (broken_.contains(slot)) return false;
  return !suspects_.contains(slot) || now >= streaks_.at(slot).failed_at + longest_rest_seconds;
}

bool NodeHealth::blames_code() const {
  return too_many_failed() && std::ranges::all_of(history_.trials().running(), [&](TrialId trial) {
           return history_[trial].has_reported || failed_at_.contains(history_[trial].slot);
         });
}

bool NodeHealth::is_bad(const JobRecord& job) const {
  constexpr std::size_t least_failures = 3;
  if (job.reporting_runs > 0 || job.early_failures.size() < least_failures) return false;
  double reported = 0, failed = 0;
  for (const JobRecord& other : history_.jobs().all()) {
    if (other.reporting_runs == 0) continue;
    reported += static_cast<double>(other.reporting_runs);
    failed += static_cast<double>(other.early_failures.size());
  }
  // Laplace's rule of succession.
  const double chance_of_failure = (failed + 1) / (reported + failed + 2);
  const double by_chance = std::pow(chance_of_failure, job.early_failures.size());
  // The last job has to show more, since the sweep waits if it leaves.
  return reported > 0 && by_chance < (history_.jobs().present().size() > 1 ? 0.05 : 0.001);
}

std::vector<TrialId> NodeHealth::victims_of_departed_jobs() const {
  std::vector<TrialId> victims;
  const std::vector<JobRecord>& jobs = history_.jobs().all();
  for (int index = 0; index < std::ssize(jobs); ++index) {
    const JobRecord& job = jobs[index];
    if (!job.left || job.reporting_runs > 0) continue;
    for (const TrialId id : job.early_failures) {
      const TrialRecord& trial = history_[id];
      // Or a bad configuration could go from one short job to the next without end.
      if (trial.state == TrialState::failed && trial.job == index && !trial.was_reopened)
        victims.push_back(id);
    }
  }
  return victims;
}

std::optional<int> NodeHealth::tested_by(TrialId trial) const {
  for (const int slot : suspects_) {
    if (streaks_.at(slot).test == trial) return slot;
  }
  return std::nullopt;
}

bool NodeHealth::can_test(int slot) const {
  return proven_.contains(slot) && !streaks_.contains(slot) && !broken_.contains(slot);
}

bool NodeHealth::has_test() const {
  return std::ranges::any_of(suspects_, [&](int slot) { return !streaks_.at(slot).test; }) &&
         std::ranges::any_of(proven_, [&](int slot) { return can_test(slot); });
}

std::optional<TrialId> NodeHealth::take_test(int slot, const std::function<bool(TrialId)>& fits) {
  for (const int suspect : suspects_) {
    Streak& streak = streaks_.at(suspect);
    if (!streak.test && can_test(slot) && fits(streak.trials.back()))
      return streak.test = streak.trials.back();
  }
  return std::nullopt;
}

}  // namespace hpsweep

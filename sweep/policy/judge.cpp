#include "sweep/policy/judge.hpp"

#include <cmath>
#include <tuple>

#include "sweep/history/curves.hpp"
#include "sweep/history/fair_order.hpp"

namespace hpsweep {

std::optional<Stretch> Judge::stretch_of(const Reported& report) const {
  const TrialRecord& trial = history_[report.trial];
  const Ranking& ranking = history_.ranking();
  if (report.epoch == 1 && first_report_is_untrained_) return std::nullopt;
  if (!find_named(ranking.settled(trial, report.metrics), config_.objective.metric))
    return std::nullopt;
  Stretch stretch(report.epoch, ranking.losses_at_report(trial, report.metrics));
  stretch.seconds = report.seconds;
  if (!report.extent) return stretch;
  stretch.trained = report.extent->trained;
  stretch.is_measured = true;
  stretch.to = report.extent->progress;
  if (const auto latest = latest_.find(trial.id); latest != latest_.end())
    std::tie(stretch.from, stretch.before) = latest->second;
  return stretch;
}

// A falling curve is mostly convex, so that a straight line overstates the loss of a trial with
// long intervals. That alone must not stop it: it has to be behind by what it has really reported.
Verdict Judge::verdict(const Reported& report) const {
  auto stretch = stretch_of(report);
  if (!stretch) return Verdict::proceed;
  const Verdict verdict = scheduler_.judge(report.trial, *stretch);
  if (verdict != Verdict::stop || !stretch->before) return verdict;
  stretch->before = stretch->losses;
  const bool is_behind = scheduler_.judge(report.trial, *stretch) == Verdict::stop ||
                         is_beaten(history_, report.trial, stretch->to, stretch->losses.first);
  return is_behind ? Verdict::stop : Verdict::proceed;
}

void Judge::observe(const Reported& report) {
  auto stretch = stretch_of(report);
  if (!stretch) return;
  scheduler_.observe(report.trial, *stretch);
  latest_[report.trial] = {stretch->to, std::move(stretch->losses)};
}

// Code that ends by itself with one report more than its epochs has evaluated before it trained.
void Judge::ended(const TrialRecord& trial) {
  if (trial.state == TrialState::stopped) latest_.erase(trial.id);
  if (trial.state == TrialState::completed && !trial.is_measured() &&
      max_epochs(config_, trial.params) == trial.epochs() - 1)
    first_report_is_untrained_ = true;
}

bool Judge::may_lead(const TrialRecord& trial) const {
  const Row* row = last_judged_row(trial);
  if (!row || !row->is_measured()) return false;
  return !is_beaten(history_, trial.id, row->extent.progress, config_.objective.loss(*row->judged));
}

std::optional<double> Judge::common_progress(const TrialRecord& trial) const {
  if (!trial.is_measured() || trial.progress() <= 0) return std::nullopt;
  const double step = std::exp2(std::floor(2 * std::log2(trial.progress())) / 2);
  const double progress = scheduler_.last_rung(trial.id).value_or(step);
  return rows_around(trial, progress) ? std::optional(progress) : std::nullopt;
}

}  // namespace hpsweep

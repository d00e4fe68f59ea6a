#include "sweep/control/metric_spelling.hpp"

#include <algorithm>
#include <cctype>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// A script may report an epoch's metrics one after another.
constexpr double seconds_for_more_reports = 0.5;

std::string letters_of(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](unsigned char c) { return std::ispunct(c) != 0 || c == ' '; });
  return letters;
}

std::optional<std::string> lookalike(const std::string& wanted,
                                     const std::vector<std::string>& reported) {
  const auto same = std::ranges::find(reported, letters_of(wanted), letters_of);
  return same != reported.end() ? *same : nearest_word(wanted, reported);
}

std::string missing_metric_text(std::string_view key, const std::string& wanted,
                                const std::vector<std::string>& reported) {
  const auto meant = lookalike(wanted, reported);
  return fmt::format("{} names {}, but the trials have so far reported {}; {}", key, wanted,
                     reported.empty() ? "nothing" : "only " + first_line(join(reported), 300),
                     meant ? fmt::format("did you mean {}?", *meant)
                           : "check its spelling, or ignore this if your code reports it later");
}

}  // namespace

void MetricSpelling::reported_early(const std::vector<std::string>& names, double now) {
  constexpr std::size_t most_names = 100;
  for (const std::string& name : names) {
    if (early_names_.size() < most_names && std::ranges::count(early_names_, name) == 0)
      early_names_.push_back(name);
  }
  if (!early_since_) early_since_ = now;
  latest_early_at_ = now;
}

void MetricSpelling::give(double now, bool at_end) {
  if (done_) return;
  if (history_.trials().epochs_done() == 0) return check_early_reports(now);
  if (!first_epoch_at_) first_epoch_at_ = now;
  done_ = at_end || now - *first_epoch_at_ >= seconds_for_more_reports;
  if (done_) check_first_epoch();
}

// In a loop of the trial's own, no epoch ends without the metric. Other metrics may well come
// before it, such as a loss at every step, so only a similar name is a sign of a mistake.
void MetricSpelling::check_early_reports(double now) {
  constexpr double seconds_until_note = 300;
  const std::string& metric = config_.objective.metric;
  if (!early_since_ || told_of_objective_) return;
  const bool is_late = now - *early_since_ >= seconds_until_note;
  if (!is_late && (!latest_early_at_ || now - *latest_early_at_ < seconds_for_more_reports)) return;
  latest_early_at_.reset();
  const auto meant = lookalike(metric, early_names_);
  const bool is_similar = meant && !metric.ends_with(*meant);  // Not loss, before val_loss.
  if (!is_similar && !is_late) return;
  told_of_objective_ = true;
  const std::string text = missing_metric_text("sweep.metric", metric, early_names_);
  outbox_.notify(is_similar ? Notice::Kind::warning : Notice::Kind::note,
                 is_similar ? "warning: " + text : text);
}

void MetricSpelling::check_first_epoch() {
  const std::vector<std::string>& reported = history_.scores().metric_names();
  const auto check = [&](std::string_view key, const std::string& metric) {
    if (metric.empty() || std::ranges::count(reported, metric) > 0) return;
    outbox_.notify(Notice::Kind::warning, "warning: " + missing_metric_text(key, metric, reported));
  };
  const Objective& objective = config_.objective;
  if (!told_of_objective_) check("sweep.metric", objective.metric);
  if (objective.progress.kind == Progress::Kind::metric && objective.progress.name != "epoch")
    check("sweep.progress", objective.progress.name);
  for (const Goal& goal : objective.others) check("sweep.metric", goal.metric);
  for (const Threshold& rule : objective.constraints) check("sweep.constraints", rule.metric);
  for (const Threshold& rule : config_.trial_rules) check("stop.trial", rule.metric);
  for (const Threshold& rule : config_.sweep_rules) check("stop.sweep", rule.metric);
}

}  // namespace hpsweep

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/control/run_machine.hpp"

// How reports become epochs, and how code with a loop of its own is told to save and to stop.
namespace hpsweep {
namespace {

constexpr std::size_t most_metrics = 1000, longest_name = 256;

Metrics checked(const Metrics& given) {
  if (given.size() > most_metrics) {
    fail("a report has {}, past the limit of 1,000; report fewer",
         count_of(std::ssize(given), "metric"));
  }
  for (const auto& metric : given) {
    if (metric.first.empty() || first_line(metric.first, longest_name) != metric.first) {
      fail("the metric name '{}' must be one line of 1 to {} printable characters",
           first_line(metric.first, 60), longest_name);
    }
  }
  Metrics metrics;
  merge(metrics, given);
  return metrics;
}

std::string cut_off_text(const std::string& metric, int epochs) {
  return fmt::format(
      "the command reports {}more often than sweep.epochs allows, so it is cut off after {}, and "
      "what it would save later is lost; if it evaluates before training, make the pattern skip "
      "that line; if it has several processes, let one report; or else raise sweep.epochs",
      metric.empty() ? "" : metric + " ", count_of(epochs, "epoch"));
}

}  // namespace

void RunMachine::report(const Metrics& given, ReportOptions options, double now) {
  if (!begin_call()) return;
  const bool own_loop = phase_ == Phase::own_loop;
  const auto& from = assignment().resume_from;
  // The code before the loop has made this report already, in the trial's first run.
  if (own_loop && from && !from->is_users()) return;
  if (options.checkpoint && !own_loop) {
    hpsweep::fail(
        "it reports a checkpoint of its own, but epochs() already saves them; use one or the "
        "other");
  }
  awaits_restore_ = false;

  const std::string& metric = config_.objective.metric;
  bool is_epoch =
      metric.empty() ? own_loop && !given.empty() : find_named(given, metric) != nullptr;
  if (is_epoch && own_loop && told_to_end() && !options.last) {
    if (is_root()) {
      // A function can catch the end of its trial, but a command is killed before it can save.
      if (verdict_ == Verdict::complete && config_.trial.entry.kind == Entry::Kind::command)
        actions_.emplace_back(action::Send{Warning{cut_off_text(metric, epoch_)}});
      actions_.emplace_back(action::SendToPeers{ReportReply{id(), epoch_ + 1, Verdict::stop}});
      return end(Outcome::returned);
    }
  } else if (phase_ == Phase::after_loop || told_to_end() ||
             (config_.objective.returned && options.last && epoch_ > 0)) {
    is_epoch = false;
  }
  reported_epoch_ = is_epoch;
  if (!is_root()) {
    if (!own_loop || options.last) return;
    if (is_epoch) epoch_ = options.epoch.value_or(epoch_ + 1);
    return tasks_.push_back(Task::await_root);
  }

  const Metrics metrics = checked(given);
  if (own_loop && is_epoch && options.saves_on_request) tasks_.push_back(Task::save_on_request);
  if (own_loop && (is_epoch || options.checkpoint)) tasks_.push_back(Task::obey_verdict);
  if (is_epoch) return report_epoch(metrics, options, now);
  add_to_nearest_epoch(metrics);
  if (options.checkpoint) checkpoint_saved({.file = *options.checkpoint}, 0, now);
}

// A report without the metric joins the latest epoch, unless that epoch has such values already.
void RunMachine::add_to_nearest_epoch(const Metrics& metrics) {
  if (metrics.empty()) return;
  const bool is_new = std::ranges::none_of(metrics, [&](const auto& metric) {
    return find_named(latest_row_, metric.first) != nullptr;
  });
  const bool follows_epoch = phase_ == Phase::in_loop ? epoch_ >= iteration_ && iteration_ > 0
                             : phase_ == Phase::own_loop
                                 ? verdict_ != Verdict::proceed || (is_new && !latest_row_.empty())
                                 : true;
  Metrics& row = epoch_ > 0 && follows_epoch ? latest_row_ : unsent_;
  if (epoch_ == 0 && !config_.objective.metric.empty()) {
    EarlyMetrics message{id()};
    for (const auto& metric : metrics) {
      if (!find_named(row, metric.first)) message.names.push_back(metric.first);
    }
    if (!message.names.empty()) actions_.emplace_back(action::Send{std::move(message)});
  }
  merge(row, metrics);
  if (row.size() > most_metrics) checked(row);
  if (&row == &latest_row_) actions_.emplace_back(action::Send{Amend{id(), epoch_, metrics}});
}

void RunMachine::report_epoch(const Metrics& metrics, const ReportOptions& options, double now) {
  epoch_ = options.epoch.value_or(epoch_ + 1);
  latest_row_ = std::exchange(unsent_, {});
  merge(latest_row_, metrics);
  const bool own_loop = phase_ == Phase::own_loop;
  const bool on_request = own_loop ? options.saves_on_request : has_state_;
  const bool by_itself = own_loop && (options.may_save || options.checkpoint);
  const auto most = max_epochs();
  Report message{.run_id = id(),
                 .report = {epoch_, now - std::exchange(epoch_began_, now), latest_row_,
                            options.last || (most && epoch_ >= *most), on_request || by_itself},
                 .saves_on_request = on_request};
  if (options.checkpoint) {
    message.checkpoint = {epoch_, *options.checkpoint};
    saved_at_ = now;
    saved_in_call_ = true;
  }
  latest_epoch_seconds_ = message.report.seconds;
  message.awaits_reply = !can_skip_reply(message.report, now);
  if (message.awaits_reply) return ask(std::move(message), now);
  actions_.emplace_back(action::Send{std::move(message)});
}

// Very short epochs go on without a reply that is known in advance. They still wait for one now and
// then, to hear of the time limit or of a stop by the user, and to keep the coordinator in reach.
bool RunMachine::can_skip_reply(const EpochReport& report, double now) const {
  constexpr double short_epoch_seconds = 0.02, seconds_between_replies = 0.5;
  const double since_reply = now - answered_at_;
  return reply_ && report.epoch < reply_->next_judged_epoch && verdict_ == Verdict::proceed &&
         !report.last && !report.can_checkpoint && !winding_down_ &&
         std::min(report.seconds, since_reply) < short_epoch_seconds &&
         since_reply < seconds_between_replies;
}

void RunMachine::obey_verdict(double now) {
  const bool pause_is_due = winding_down_ || (reply_ && reply_->pause_once_saved);
  if (verdict_ == Verdict::proceed && saved_in_call_ && pause_is_due) verdict_ = Verdict::pause;
  // This checkpoint came between two reports, and is the one that the plan asked for.
  if (!reported_epoch_) plan_.next_epoch = false;
  update_checkpoint_request(now);
  if (reported_epoch_ || verdict_ == Verdict::pause)
    actions_.emplace_back(action::SendToPeers{ReportReply{id(), epoch_, verdict_}});
  if (verdict_ == Verdict::pause) end(Outcome::paused);
  // An Optuna objective learns of it from should_prune(), and is cut off only at its next report.
  const bool ends_itself = config_.objective.returned && config_.trial.ranks == 1;
  if (verdict_ == Verdict::stop && !ends_itself) end(Outcome::returned);
}

// Ranks that report as rank 0 does leave with it, at the same report.
bool RunMachine::follow_root() {
  const bool root_is_here = reply_ && reply_->epoch >= epoch_;
  if (reported_epoch_ && !root_is_here && !root_has_left()) return false;
  if (root_has_left() && epoch_ >= reply_->epoch) end(Outcome::returned);
  return true;
}

bool RunMachine::must_checkpoint(double now) const {
  return winding_down_ || now - saved_at_ >= plan_.within_seconds;
}

void RunMachine::poll_checkpoint(double now) {
  if (is_root()) update_checkpoint_request(now);
}

void RunMachine::update_checkpoint_request(double now) {
  const bool save = plan_.next_epoch || must_checkpoint(now);
  if (save != std::exchange(should_checkpoint_, save))
    actions_.emplace_back(action::SendToPeers{CheckpointRequest{id(), save}});
}

}  // namespace hpsweep

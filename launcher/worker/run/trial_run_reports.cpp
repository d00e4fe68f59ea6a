#include <fcntl.h>

#include <algorithm>

#include "core/base/duration.hpp"
#include "core/checkpoint/checkpoint.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/worker/run/trial_run.hpp"

// How reports become epochs, and how code that owns its loop is told to save and to stop.
namespace hpsweep {
namespace {

constexpr std::size_t most_metrics = 1000, longest_name = 256;

// Without this, `interval = 0` would have code that asks after every batch save after every batch.
constexpr double least_seconds_within_epoch = 60;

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

void sync_tree(const fs::path& path) {
  if (fs::is_directory(path)) {
    for (const auto& entry : fs::recursive_directory_iterator(path)) {
      if (entry.is_regular_file() || entry.is_directory()) File(entry.path(), O_RDONLY).sync();
    }
  }
  File(path, O_RDONLY).sync();
  sync_directory(path.parent_path());
}

}  // namespace

void TrialRun::report(const Metrics& given, const ReportOptions& options) {
  heartbeat();
  const bool own_loop = phase_ == Phase::own_loop;
  const auto& from = assignment().resume_from;
  // What comes before the loop was reported in the first run.
  if (own_loop && from && !layout::is_user_checkpoint(from->file)) return;
  if (options.checkpoint && !own_loop) {
    hpsweep::fail(
        "it reports a checkpoint of its own, but epochs() already saves them; use one or the "
        "other");
  }

  const std::string& metric = context_.config.objective.metric;
  bool is_epoch =
      metric.empty() ? own_loop && !given.empty() : find_named(given, metric) != nullptr;
  const bool ended = verdict_ == Verdict::stop || verdict_ == Verdict::complete;
  if (is_epoch && own_loop && ended && !options.last) {
    if (leads()) tell_peers(ReportReply{order_.run_id, epoch_ + 1, {Verdict::stop}});
    if (leads()) end(Outcome::returned);
  } else if (phase_ == Phase::after_loop || ended) {
    is_epoch = false;
  }
  if (!leads()) {
    if (own_loop && !options.last) follow_leader(is_epoch, options);
    return;
  }

  const Metrics metrics = checked(given);
  if (is_epoch) {
    report_epoch(metrics, options);
  } else {
    add_to_nearest_epoch(metrics);
    if (options.checkpoint) {
      send_to_coordinator(context_.world,
                          Stored{order_.run_id, adopt(*options.checkpoint, epoch_)});
    }
  }
  if (own_loop && (is_epoch || options.checkpoint)) obey_in_own_loop(is_epoch, options);
}

// A report without the metric joins the latest epoch, unless that has such values already.
void TrialRun::add_to_nearest_epoch(const Metrics& metrics) {
  if (metrics.empty()) return;
  const bool is_new = std::ranges::none_of(metrics, [&](const auto& metric) {
    return find_named(latest_row_, metric.first) != nullptr;
  });
  const bool follows_epoch = phase_ == Phase::in_loop ? epoch_ >= iteration_ && iteration_ > 0
                             : phase_ == Phase::own_loop
                                 ? verdict_ != Verdict::proceed || (is_new && !latest_row_.empty())
                                 : true;
  Metrics& row = has_row_ && follows_epoch ? latest_row_ : unsent_;
  merge(row, metrics);
  if (row.size() > most_metrics) checked(row);
  if (&row == &latest_row_)
    send_to_coordinator(context_.world, Amend{order_.run_id, epoch_, metrics});
}

void TrialRun::report_epoch(const Metrics& metrics, const ReportOptions& options) {
  const int epoch = options.epoch.value_or(epoch_ + 1);
  latest_row_ = std::exchange(unsent_, {});
  merge(latest_row_, metrics);
  const double now = steady_seconds();
  const auto most = max_epochs();
  Report report{order_.run_id,
                {epoch, now - std::exchange(epoch_began_, now), latest_row_,
                 options.last || (most && epoch >= *most),
                 save_ || options.save_user_checkpoint || options.may_save || options.checkpoint}};
  if (options.checkpoint) report.checkpoint = adopt(*options.checkpoint, epoch);
  ask(report, epoch);
  epoch_ = epoch;
  has_row_ = true;
  if (phase_ == Phase::own_loop) context_.activity.epoch = epoch + 1;
}

void TrialRun::obey_in_own_loop(bool is_epoch, const ReportOptions& options) {
  bool saved = options.checkpoint.has_value();
  if (options.save_user_checkpoint && std::exchange(checkpoint_due_, false) && !saved) {
    const double began = steady_seconds();
    const Checkpoint checkpoint = adopt(options.save_user_checkpoint(), epoch_);
    send_to_coordinator(context_.world,
                        Stored{order_.run_id, checkpoint, steady_seconds() - began});
    saved = true;
  }
  if (saved) saved_at_ = steady_seconds();
  if (verdict_ == Verdict::proceed && saved && (context_.activity.winding_down || pause_put_off_))
    verdict_ = Verdict::pause;
  // The code may have looked for the wish a moment too early, so it gets one more epoch.
  if (verdict_ == Verdict::pause && !saved && ruling_->decision.checkpoint &&
      !std::exchange(pause_put_off_, true)) {
    verdict_ = Verdict::proceed;
  }
  // After its last epoch the code may still save the weights that earned its score.
  const bool last_is_next = max_epochs() == epoch_ + 1 || (verdict_ == Verdict::complete && !saved);
  save_next_ = is_epoch && (pause_put_off_ || ruling_->save_next || last_is_next ||
                            context_.config.objective.best_epoch || context_.config.pauses_trials ||
                            steady_seconds() - saved_at_ >= context_.config.checkpoint_interval);
  should_checkpoint();
  if (is_epoch || verdict_ == Verdict::pause)
    tell_peers(ReportReply{order_.run_id, epoch_, {verdict_}});
  if (verdict_ == Verdict::pause) end(Outcome::paused);
  if (verdict_ == Verdict::stop) end(Outcome::returned);
}

// Ranks that report as the leader does leave with it, at the same report.
void TrialRun::follow_leader(bool is_epoch, const ReportOptions& options) {
  if (is_epoch) {
    epoch_ = options.epoch.value_or(epoch_ + 1);
    context_.activity.epoch = epoch_ + 1;
    await_ruling(epoch_);
  }
  if (leader_has_left() && epoch_ >= ruling_->epoch) end(Outcome::returned);
}

bool TrialRun::needs_checkpoint_within_epoch() const {
  return context_.activity.winding_down ||
         steady_seconds() - saved_at_ >=
             std::max(context_.config.checkpoint_interval, least_seconds_within_epoch);
}

bool TrialRun::should_checkpoint() {
  if (!leads()) {
    poll_messages();
    return save_wish_;
  }
  const Config& config = context_.config;
  const bool first_epoch = !ruling_ && saved_at_ <= epoch_began_;
  const bool wish = save_next_ || needs_checkpoint_within_epoch() ||
                    (first_epoch && (config.checkpoint_interval == 0 || config.pauses_trials ||
                                     config.objective.best_epoch || max_epochs() == epoch_ + 1));
  if (wish != std::exchange(save_wish_, wish)) tell_peers(CheckpointRequest{order_.run_id, wish});
  return wish;
}

Checkpoint TrialRun::adopt(const fs::path& path, int epoch) {
  std::error_code unknown;
  const fs::path real = fs::weakly_canonical(path, unknown);
  const fs::path inside = real.lexically_relative(fs::weakly_canonical(directory(), unknown));
  // hpsweep deletes a checkpoint once nothing needs it, which it must do to no other file.
  if (inside.empty() || inside == "." || *inside.begin() == "..") {
    hpsweep::fail("the checkpoint {} is not under the trial's directory; save it in {}",
                  path.string(), directory().string());
  }
  if (!fs::exists(real, unknown)) {
    hpsweep::fail("the checkpoint {} does not exist; save it before the report", path.string());
  }
  sync_tree(real);
  return {epoch, (layout::trial_directory(assignment().trial) / inside).string()};
}

std::optional<fs::path> TrialRun::user_checkpoint() {
  const auto& from = assignment().resume_from;
  if (!from || !layout::is_user_checkpoint(from->file)) return std::nullopt;
  fs::path path = context_.config.directory / from->file;
  std::error_code unknown;
  if (!fs::exists(path, unknown))
    throw DamagedCheckpoint(fmt::format("the checkpoint {} is missing", path.string()));
  return path;
}

}  // namespace hpsweep

#include "launcher/leader/launch.hpp"

#include "launcher/store/layout.hpp"
#include "launcher/store/notes.hpp"
#include "launcher/system/alarm.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/system/version.hpp"

namespace hpsweep {
namespace {

// In steady seconds.
std::optional<double> find_deadline(const Config& config, double started) {
  std::optional<double> deadline;
  if (config.time_limit) deadline = started + *config.time_limit;
  if (const auto end = slurm::job_end_time(slurm::current_environment())) {
    deadline = std::min(deadline.value_or(INFINITY), steady_seconds() + *end - unix_seconds());
  }
  return deadline;
}

Allocated allocation_of(const slurm::Plan& plan, std::optional<double> deadline) {
  std::set<std::string> nodes, gpus;
  std::set<std::pair<std::string_view, int>> cpus;
  for (const slurm::RankPlan& rank : plan.ranks) {
    nodes.insert(rank.node);
    gpus.insert(rank.gpu_uuids.begin(), rank.gpu_uuids.end());
    for (const int cpu : rank.cpus) cpus.emplace(rank.node, cpu);
  }
  if (deadline) *deadline += unix_seconds() - steady_seconds();
  return {{nodes.begin(), nodes.end()},
          static_cast<int>(cpus.size()),
          static_cast<int>(gpus.size()),
          deadline};
}

// The first failure stands.
void attempt(Closing& closing, const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    if (closing.kind == Closing::Kind::failed) return;
    closing = {
        .kind = Closing::Kind::failed, .message = error.what(), .ranks_lost = closing.ranks_lost};
  }
}

}  // namespace

Launch::Launch(const Config& config, const std::string& config_text, const slurm::Plan& plan,
               const LaunchOptions& options, double started)
    : plan_(plan),
      study_(config),
      console_(study_.config(), study_.history()),
      logs_(config.directory),
      results_(config, study_.history()),
      watchdog_(plan, study_.config().trial),
      deadline_(find_deadline(config, started)) {
  directory_.emplace(study_, options.fresh,
                     [](const std::string& note) { write_error("hpsweep: " + note + "\n"); });
  const auto ranks = static_cast<int>(plan.ranks.size()),
             slots = static_cast<int>(plan.slots.size());
  if (config.tensorboard) {
    tensorboard_.emplace(study_.config(), study_.history());
    directory_->follow([this](const Record& record) { tensorboard_->take(record); });
  }
  study_.launch({unix_seconds(), version, host_name(),
                 environment_variable("SLURM_JOB_ID").value_or(""), ranks, slots, config_text});
  study_.note(allocation_of(plan, deadline_));
  for (const slurm::Finding& finding : plan.findings)
    study_.note(Found{finding.code, finding.message, finding.remedy});
  console_.begin(ranks, slots);
  blame_crashes();
  if (options.retry_failed) study_.retry_failed();
  directory_->tidy();
  if (read_file(config.directory / layout::config, config_text.size() + 1) != config_text) {
    replace_file(config.directory / layout::config, config_text);
  }
}

void Launch::blame_crashes() {
  const History& history = study_.history();
  for (const auto& [trial, run, cause] : read_crash_notes(directory_->path())) {
    if (trial < 0 || trial >= history.size()) continue;
    // Several of its ranks may have left a note, and it may have been failed before the job ended.
    if (history[trial].ended() || history[trial].runs != run || history[trial].failed_run == run)
      continue;
    study_.failed(trial, cause, unix_seconds());
    tell_of_failure(history[trial], cause, console_, logs_);
  }
}

void Launch::refresh_files(bool news) {
  directory_->poll();
  results_.poll(news);
  for (BackgroundQueue* writer :
       {&logs_.writer(), &results_.writer(), tensorboard_ ? &tensorboard_->writer() : nullptr}) {
    try {
      if (writer != nullptr) writer->rethrow();
    } catch (const OutOfSpace&) {
      throw;
    } catch (const std::exception& error) {
      if (!std::exchange(warned_of_tables_, true))
        console_.warn(fmt::format("warning: {}", error.what()));
    }
  }
}

Launch::End Launch::run(World& world, Monitor& monitor) {
  const Config& config = study_.config();
  Transport transport(world, plan_, config.trial, monitor, watchdog_, logs_);
  Coordinator coordinator({transport, plan_, study_, *directory_, console_, logs_, watchdog_,
                           [this](bool news) { refresh_files(news); }},
                          Deadline(deadline_, steady_seconds()));
  Closing closing = coordinator.run();
  transport.tell_all(Leave{});
  if (directory_->lost()) transport.stop_logging();
  if (!directory_->lost()) close(transport, closing);
  if (!closing.ranks_lost) dismiss_ranks(transport, closing);
  attempt(closing, [&] { await(transport, logs_.writer(), "the logs"); });
  directory_.reset();

  const ExitStatus status = announce(closing, coordinator.usage());
  attempt(closing, [&] { await(transport, console_.writer(), "the summary", 5); });
  if (!closing.ranks_lost) transport.tell_all(Leave{.now = true});
  return {status, closing.ranks_lost};
}

void Launch::close(Transport& transport, Closing& closing) {
  using enum Closing::Kind;
  const char* state = closing.kind == done          ? "done"
                      : closing.kind == interrupted ? "interrupted"
                                                    : "failed";
  study_.close({unix_seconds(), state, closing.reason,
                closing.kind == failed ? closing.message : closing.detail});
  bool journalled = false;
  attempt(closing, [&] {
    directory_->commit();
    journalled = true;
    directory_->start_sync();
    await(transport, directory_->syncer(), "the journal");
  });
  // The tables must not tell of more than the journal holds.
  if (!journalled) return;
  attempt(closing, [&] {
    results_.finish();
    await(transport, results_.writer(), "the tables");
    if (tensorboard_) await(transport, tensorboard_->writer(), "the event files");
  });
}

void Launch::await(Transport& transport, BackgroundQueue& writer, std::string_view what,
                   double seconds) {
  for (const double began = transport.now(); !writer.wait(0.002);) {
    transport.receive();
    if (directory_ && !directory_->lost()) directory_->commit();
    if (transport.now() - began > seconds)
      fail("writing {} has not ended after {}", what, duration_text(seconds));
  }
  writer.rethrow();
}

void Launch::dismiss_ranks(Transport& transport, Closing& closing) {
  const TrialConfig& trial = study_.config().trial;
  const double timeout = release_seconds(trial) + std::min(frozen_seconds(trial), 10.0);
  for (const double began = transport.now(); !transport.still_there().empty();) {
    transport.receive();
    if (transport.now() - began < timeout) continue;
    const auto& ranks = transport.still_there();
    const std::string message =
        fmt::format("no answer from {} at the end: frozen, or the node or the network is down",
                    watchdog_.name({ranks.begin(), ranks.end()}));
    if (closing.kind == Closing::Kind::done) {
      closing = {.kind = Closing::Kind::interrupted, .message = message};
    } else {
      console_.warn("warning: " + message);
    }
    closing.ranks_lost = true;
    return;
  }
}

ExitStatus Launch::announce(const Closing& closing, const Usage& usage) {
  const History& history = study_.history();
  if (closing.kind == Closing::Kind::interrupted) {
    console_.summarize("Interrupted", usage);
    console_.complain(
        fmt::format("interrupted: {}; run the same command to resume", closing.message));
    return ExitStatus::interrupted;
  }
  const bool all_failed = history.size() > 0 && history.count(TrialState::failed) == history.size();
  if (closing.kind == Closing::Kind::done && !all_failed) {
    if (const auto trial = study_.goal_met_by())
      console_.note(fmt::format("trial {} met stop.sweep", *trial));
    console_.summarize("Done", usage);
    return ExitStatus::done;
  }
  console_.summarize("Failed", usage);
  console_.complain(closing.kind == Closing::Kind::failed
                        ? closing.message
                        : fmt::format("{} failed; fix the cause, and run again with --retry-failed",
                                      history.size() == 1 ? "the trial" : "every trial"));
  return closing.status;
}

}  // namespace hpsweep

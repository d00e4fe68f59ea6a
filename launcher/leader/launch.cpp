#include "launcher/leader/launch.hpp"

#include <map>
#include "core/base/checkpoint_files.hpp"
#include "launcher/leader/follower.hpp"
#include "launcher/store/arrays.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/queue.hpp"
#include "launcher/system/streams.hpp"

namespace hpsweep {
namespace {

// In Unix seconds.
std::optional<double> find_deadline(const Config& config, double started) {
  std::optional<double> deadline;
  if (config.time_limit)
    deadline = unix_seconds() + started + *config.time_limit - steady_seconds();
  if (const auto end = slurm::job_end_time(slurm::current_environment())) {
    deadline = std::min(deadline.value_or(INFINITY), *end);
  }
  return deadline;
}

Allocated allocation_of(const slurm::Plan& plan) {
  std::set<std::string> nodes, gpus;
  std::set<std::pair<std::string_view, int>> cpus;
  for (const slurm::RankPlan& rank : plan.ranks) {
    nodes.insert(rank.node);
    gpus.insert(rank.gpu_uuids.begin(), rank.gpu_uuids.end());
    for (const int cpu : rank.cpus) cpus.emplace(rank.node, cpu);
  }
  return {
      {nodes.begin(), nodes.end()}, static_cast<int>(cpus.size()), static_cast<int>(gpus.size())};
}

Offer offer_of(const Config& config, const std::string& config_text, const slurm::Plan& plan,
               const LaunchOptions& options) {
  const auto variable = [](const char* name) { return environment_variable(name).value_or(""); };
  Offer offer{.job = {.name = random_name(),
                      .host = host_name(),
                      .job = variable("SLURM_JOB_ID"),
                      .ranks = static_cast<int>(plan.ranks.size()),
                      .slots = static_cast<int>(plan.slots.size()),
                      .allocation = allocation_of(plan)},
              .config = config_text,
              .code = config.trial.entry.code.version,
              .joins = options.join,
              .fresh = options.fresh,
              .retry_failed = options.retry_failed,
              .slots = plan.slots};
  // Without --join, the tasks of an array may well run one after another, or each its own sweep.
  if (options.join) {
    offer.job.array = variable("SLURM_ARRAY_JOB_ID");
    offer.job.task = variable("SLURM_ARRAY_TASK_ID");
  }
  std::map<std::pair<std::string, std::string>, int> gpus;
  for (const slurm::RankPlan& rank : plan.ranks) {
    offer.ranks.push_back({rank.rank, rank.node});
    if (plan.gpus_per_rank == 0) continue;
    const std::string uuid = rank.gpu_uuids.empty() ? "" : rank.gpu_uuids.front();
    offer.gpu_of_rank.push_back(gpus.try_emplace({rank.node, uuid}, gpus.size()).first->second);
  }
  for (const slurm::Finding& finding : plan.findings)
    offer.findings.push_back({finding.code, finding.message, finding.remedy});
  return offer;
}

Relay relay_for(Offer offer, std::optional<double> deadline, double started) {
  offer.job.startup_seconds = steady_seconds() - started;
  offer.job.allocation.deadline = deadline;
  return {std::move(offer), deadline, {0, unix_seconds()}};
}

}  // namespace

Launch::Launch(World& world, const Config& config, const std::string& config_text,
               const slurm::Plan& plan, const LaunchOptions& options, double started)
    : job_(world, config, config_text, plan, options,
           relay_for(offer_of(config, config_text, plan, options), find_deadline(config, started),
                     started)) {
  refuse_superseded_array(config.directory, job_.relay.job().array);
  refuse_barred_job(config.directory);
  make_directories(config.directory);
  LockWatch watch(
      config.directory, [](const std::string& note) { write_error("hpsweep: " + note + "\n"); },
      job_.disk);
  if (auto lock = options.join ? watch.try_take() : watch.take())
    leader_.emplace(job_, std::move(lock));
  job_.views.console().begin();
}

Launch::End Launch::run(Monitor& monitor) {
  job_.transport.attach(monitor);
  job_.relay.start_counting(job_.now());
  try {
    closing_ = take_part();
  } catch (const std::exception& error) {
    closing_ = failure(error.what(), exit_status_of(error));
  }
  const Usage usage = job_.relay.usage(job_.now());
  const auto meanwhile = [this] { wait_a_moment(); };
  job_.transport.shut_down(false);
  if (leader_) attempt([&] { leader_->write_results(); });
  // If the sweep goes on, release the lock early, since the other jobs are waiting for a leader.
  if (leader_ && !leader_->study().history().jobs().closed()) leader_->release_lock();
  if (!closing_.ranks_lost) attempt([&] { dismiss_ranks(); });
  for (const std::string& file : job_.relay.stray_checkpoints())
    remove_checkpoint(job_.config.directory / layout::checkpoint(file));
  attempt([&] { job_.await(job_.views.logs().writer(), "the logs", meanwhile); });
  if (leader_) leader_->release_lock();

  const ExitStatus status = announce(usage);
  attempt([&] { job_.await(job_.views.console().writer(), "the summary", meanwhile, 5); });
  if (!closing_.ranks_lost) job_.transport.shut_down(true);
  return {status, closing_.ranks_lost};
}

Closing Launch::take_part() {
  while (true) {
    if (!leader_) {
      auto outcome = Follower(job_).run();
      if (auto* closing = std::get_if<Closing>(&outcome)) return std::move(*closing);
      const bool has_followed = job_.relay.has_joined();
      leader_.emplace(job_, std::move(std::get<std::unique_ptr<DirectoryLock>>(outcome)));
      if (has_followed) job_.views.console().note("this job now leads the sweep");
    }
    Closing closing = leader_->run();
    // Without --join, the job that has taken over may be a new launch, which wants no help.
    job_.options.join = job_.options.join || leader_->has_had_followers();
    if (!job_.options.join || !leader_->has_lost_lock() || closing.ranks_lost) return closing;
    leader_.reset();
    job_.views.console().warn(
        "warning: this job was silent for so long that it has lost the lead, and other jobs have "
        "taken over its trials; it now joins the sweep again");
    job_.relay.rename(random_name());
  }
}

void Launch::wait_a_moment() {
  if (leader_) return leader_->wait_a_moment();
  auto event = job_.transport.receive();
  if (!event) return;
  if (auto* output = std::get_if<Output>(&event->message))
    return job_.views.show(event->rank, std::move(*output));
  job_.relay.send(event->rank, std::move(event->message), job_.now());
}

void Launch::attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    note_failure(closing_, error.what());
  }
}

void Launch::dismiss_ranks() {
  const TrialConfig& trial = job_.config.trial;
  const double timeout = release_seconds(trial) + std::min(frozen_seconds(trial), 10.0);
  const std::set<int>& ranks = job_.transport.unacknowledged();
  for (const double began = job_.transport.now(); job_.transport.now() - began < timeout;) {
    if (ranks.empty()) return;
    wait_a_moment();
  }
  if (ranks.empty()) return;
  const std::string message = fmt::format(
      "no answer from {} at the end: a process is frozen, or a node or the network is down",
      ranks_and_nodes(job_.plan.ranks, {ranks.begin(), ranks.end()}));
  if (closing_.kind == Closing::Kind::done) {
    closing_ = {.kind = Closing::Kind::interrupted, .message = message};
  } else {
    job_.views.console().warn("warning: " + message);
  }
  closing_.ranks_lost = true;
}

ExitStatus Launch::announce(const Usage& usage) {
  Console& console = job_.views.console();
  if (closing_.kind == Closing::Kind::interrupted) {
    job_.views.summarize("Interrupted", usage);
    const char* remedy = closing_.reason == Interruption::ranks ? "resume it in such a job"
                                                                : "run the same command to resume";
    console.error(fmt::format("interrupted: {}; {}", closing_.message, remedy));
    return ExitStatus::interrupted;
  }
  if (closing_.kind == Closing::Kind::failed) {
    if (job_.relay.has_joined()) job_.views.summarize("Failed", usage);
    console.error(closing_.message);
    return closing_.status;
  }
  if (leader_ && leader_->study().history().jobs().closed()) {
    const History& history = leader_->study().history();
    if (history.size() > 0 && history.trials().count(TrialState::failed) == history.size()) {
      job_.views.summarize("Failed", usage);
      console.error(fmt::format("{} failed; fix the cause, and run again with --retry-failed",
                                history.size() == 1 ? "the trial" : "every trial"));
      return ExitStatus::failed;
    }
    if (leader_->study().policy().time_is_up())
      console.note("no further trial has begun, since the time of stop.after has passed");
    if (const auto trial = leader_->study().policy().goal_met_by())
      console.note(
          fmt::format("the sweep ended early, because trial {} met a rule in stop.sweep", *trial));
  }
  job_.views.summarize("Done", usage);
  return ExitStatus::done;
}

}  // namespace hpsweep

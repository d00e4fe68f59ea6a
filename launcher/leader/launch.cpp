#include "launcher/leader/launch.hpp"

#include "launcher/store/additions.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/notes.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/system/version.hpp"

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

Allocated allocation_of(const slurm::Plan& plan, std::optional<double> deadline) {
  std::set<std::string> nodes, gpus;
  std::set<std::pair<std::string_view, int>> cpus;
  for (const slurm::RankPlan& rank : plan.ranks) {
    nodes.insert(rank.node);
    gpus.insert(rank.gpu_uuids.begin(), rank.gpu_uuids.end());
    for (const int cpu : rank.cpus) cpus.emplace(rank.node, cpu);
  }
  return {{nodes.begin(), nodes.end()},
          static_cast<int>(cpus.size()),
          static_cast<int>(gpus.size()),
          deadline};
}

event::SlotsOffered slots_of(const slurm::Plan& plan) {
  event::SlotsOffered offer{.slots = plan.slots};
  for (const slurm::RankPlan& rank : plan.ranks) offer.ranks.push_back({rank.rank, rank.node});
  return offer;
}

void print_note(const std::string& note) { write_error("hpsweep: " + note + "\n"); }

}  // namespace

Launch::Launch(const Config& config, const std::string& config_text, const slurm::Plan& plan,
               const LaunchOptions& options, double started)
    : plan_(plan),
      study_(config),
      directory_(std::in_place, study_, options.fresh, print_note),
      views_(study_.config(), study_.history(), plan),
      coordinator_(study_) {
  const auto ranks = static_cast<int>(plan.ranks.size()),
             slots = static_cast<int>(plan.slots.size());
  event::Launch launch{
      .launched = {unix_seconds(), version, host_name(),
                   environment_variable("SLURM_JOB_ID").value_or(""), ranks, slots, config_text},
      .allocation = allocation_of(plan, find_deadline(config, started)),
      .crashes = read_crash_notes(directory_->path()),
      .retry_failed = options.retry_failed};
  for (const slurm::Finding& finding : plan.findings)
    launch.findings.push_back({finding.code, finding.message, finding.remedy});

  const Effects effects = coordinator_.handle(launch, {0, unix_seconds()});
  if (effects.exit) throw Error(effects.exit->message, effects.exit->status);
  directory_->append(effects.records);
  views_.console().begin(ranks, slots);
  views_.show(effects);
  directory_->begin_launch(config_text);
}

Launch::End Launch::run(World& world, Monitor& monitor) {
  transport_.emplace(world, plan_, study_.config().trial, monitor);
  search_.emplace(study_.config(), world);
  attempt([&] {
    take_additions();
    handle(slots_of(plan_));
    while (!closing_) {
      poll_messages();
      if (!closing_ && transport_->now() - ticked_at_ >= Monitor::tick_seconds) tick();
    }
  });
  search_.reset();
  transport_->shut_down(false);
  if (journal_is_whole_) attempt([&] { write_results(); });
  if (!closing_->ranks_lost) attempt([&] { dismiss_ranks(); });
  attempt([&] { await(views_.logs().writer(), "the logs"); });
  directory_.reset();

  const ExitStatus status = announce();
  attempt([&] { await(views_.console().writer(), "the summary", 5); });
  if (!closing_->ranks_lost) transport_->shut_down(true);
  return {status, closing_->ranks_lost};
}

void Launch::handle(const Event& event) {
  Effects effects = coordinator_.handle(event, {transport_->now(), unix_seconds()});
  if (effects.exit) closing_ = effects.exit;
  try {
    if (journal_is_whole_ && !effects.records.empty()) directory_->append(effects.records);
  } catch (const Error&) {
    // No rank may act on what the journal lacks, and no table may tell of it.
    journal_is_whole_ = false;
    effects.to_workers.clear();
    transport_->send(effects);
    throw;
  }
  transport_->send(effects);
  if (effects.search) search_->post(std::move(*effects.search));
  if (!journal_is_whole_ || !directory_) return;
  for (const std::string& file : effects.files_to_delete) directory_->delete_checkpoint(file);
  views_.show(effects);
}

void Launch::poll_messages() {
  auto event = transport_->receive();
  if (!event) return;
  auto* output = std::get_if<Output>(&event->message);
  if (output && directory_ && !directory_->lost()) views_.show(event->rank, std::move(*output));
  handle(std::move(*event));
}

void Launch::tick() {
  const double now = ticked_at_ = transport_->now();
  directory_->poll();
  views_.refresh();
  if (now - published_at_ >= 2 && views_.logs().writer().idle()) {
    published_at_ = now;
    views_.logs().writer().post([path = directory_->path(), times = coordinator_.heartbeats()] {
      write_heartbeats(path, times);
    });
  }
  if (now - looked_for_requests_at_ >= 0.25) {
    looked_for_requests_at_ = now;
    for (const auto& trial : take_stop_requests(directory_->path()))
      handle(event::StopRequested{trial});
  }
  if (now - looked_for_additions_at_ >= 1) take_additions();
  handle(event::Tick{});
}

// A request is deleted at the look after the one that took it, when its record is on the disk.
void Launch::take_additions() {
  looked_for_additions_at_ = transport_->now();
  if (directory_->syncer().idle()) remove_taken_additions(directory_->path(), study_.history());
  for (Added& added : read_additions(directory_->path(), study_.history()))
    handle(event::AddRequested{std::move(added)});
}

void Launch::attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    const auto* known = dynamic_cast<const Error*>(&error);
    const ExitStatus status = known ? known->status() : ExitStatus::failed;
    if (!closing_) return attempt([&] { handle(event::Fatal{error.what(), status}); });
    if (closing_->kind == Closing::Kind::failed) return;
    closing_ = {
        .kind = Closing::Kind::failed, .message = error.what(), .ranks_lost = closing_->ranks_lost};
  }
}

void Launch::write_results() {
  views_.logs().writer().post([path = directory_->path()] { write_heartbeats(path, {}); });
  directory_->start_sync();
  attempt([&] {
    await(directory_->syncer(), "the journal");
    remove_taken_additions(directory_->path(), study_.history());
  });
  views_.finish();
  for (BackgroundQueue* writer : views_.table_writers()) await(*writer, "the tables");
}

void Launch::await(BackgroundQueue& writer, std::string_view what, double seconds) {
  for (const double began = transport_->now(); !writer.wait(0.002);) {
    poll_messages();
    if (directory_ && !directory_->lost()) directory_->renew_lock();
    if (transport_->now() - began > seconds)
      fail("writing {} has not ended after {}", what, duration_text(seconds));
  }
  writer.rethrow();
}

void Launch::dismiss_ranks() {
  const TrialConfig& trial = study_.config().trial;
  const double timeout = release_seconds(trial) + std::min(frozen_seconds(trial), 10.0);
  const std::set<int>& ranks = transport_->unacknowledged();
  for (const double began = transport_->now(); transport_->now() - began < timeout;) {
    if (ranks.empty()) return;
    poll_messages();
  }
  if (ranks.empty()) return;
  const std::string message =
      fmt::format("no answer from {} at the end: frozen, or the node or the network is down",
                  ranks_and_nodes(plan_.ranks, {ranks.begin(), ranks.end()}));
  if (closing_->kind == Closing::Kind::done) {
    closing_ = {.kind = Closing::Kind::interrupted, .message = message};
  } else {
    views_.console().warn("warning: " + message);
  }
  closing_->ranks_lost = true;
}

ExitStatus Launch::announce() {
  const Closing& closing = *closing_;
  const Usage& usage = coordinator_.usage();
  Console& console = views_.console();
  const History& history = study_.history();
  if (closing.kind == Closing::Kind::interrupted) {
    console.summarize("Interrupted", usage);
    console.error(fmt::format("interrupted: {}; run the same command to resume", closing.message));
    return ExitStatus::interrupted;
  }
  const bool all_failed = history.size() > 0 && history.count(TrialState::failed) == history.size();
  if (closing.kind == Closing::Kind::done && !all_failed) {
    if (const auto trial = study_.goal_met_by())
      console.note(fmt::format("trial {} met stop.sweep", *trial));
    console.summarize("Done", usage);
    return ExitStatus::done;
  }
  console.summarize("Failed", usage);
  console.error(closing.kind == Closing::Kind::failed
                    ? closing.message
                    : fmt::format("{} failed; fix the cause, and run again with --retry-failed",
                                  history.size() == 1 ? "the trial" : "every trial"));
  return closing.status;
}

}  // namespace hpsweep

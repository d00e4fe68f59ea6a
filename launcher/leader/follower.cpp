#include "launcher/leader/follower.hpp"

#include "launcher/store/paths.hpp"
#include "launcher/system/version.hpp"

namespace hpsweep {

Follower::Follower(JobContext& job)
    : job_(job),
      directory_(job.config.directory),
      watch_(
          directory_, [&job](const std::string& text) { job.views.console().warn(text); },
          job.disk) {}

Follower::~Follower() {
  if (leader_) leader_->connection.remove(directory_);
}

std::variant<Closing, std::unique_ptr<DirectoryLock>> Follower::run() {
  const double answer_timeout = std::max(startup_timeout_seconds(), 2 * job_silence_seconds);
  Relay& relay = job_.relay;
  while (!closing_) {
    if (steady_seconds() >= look_at_) {
      const double began = steady_seconds();
      if (!is_there(directory_))
        fail("{} was moved or deleted; this job writes no more to it", directory_.string());
      auto lock = watch_.try_take();
      // On a slow disk, most of the time is left to the ranks' messages.
      look_at_ =
          began + std::clamp(5 * (steady_seconds() - began), relay.has_joined() ? 0.5 : 0.1, 5.0);
      const auto& owner = watch_.owner();
      const bool leader_has_changed = !leader_ || !owner || owner->term != leader_->connection.term;
      if (lock || leader_has_changed) read_orders();  // The last leader may have sent it away.
      if (closing_) break;
      if (lock) return lock;
      if (owner && (leader_has_changed || is_cut_off_)) connect(owner->term);
    }
    take_messages(0);
    send_batch();
    job_.transport.keep_alive();
    if (job_.now().awake >= read_at_ + relay.read_interval(job_.now())) read_orders();
    job_.views.refresh();
    job_.tell_of_disk();
    if (!closing_) closing_ = relay.reason_to_leave(job_.now(), answer_timeout);

    const Time now = job_.now();
    const double next_use =
        std::min(relay.seconds_to_batch(now), read_at_ + relay.read_interval(now) - now.awake);
    take_messages(leader_ && !is_cut_off_ ? next_use : INFINITY);
  }
  return std::move(*closing_);
}

// All that have gathered, since the next access to the disk may take long.
void Follower::take_messages(double longest_wait) {
  const Backoff pass;
  for (auto event = job_.transport.receive(longest_wait); event;
       event = job_.transport.receive(0)) {
    pass_on(std::move(*event));
    if (pass.waited() > 0.02) break;
  }
}

void Follower::pass_on(event::Message event) {
  if (auto* output = std::get_if<Output>(&event.message))
    return job_.views.show(event.rank, std::move(*output));
  // These two are late answers from the time when this job led.
  if (std::holds_alternative<Suggested>(event.message) ||
      std::holds_alternative<SearchFailed>(event.message))
    return;
  if (const auto* ended = std::get_if<RunEnded>(&event.message))
    note_end_of_run(event.rank, *ended);
  job_.relay.send(event.rank, std::move(event.message), job_.now());
}

// The leader sends a notice for a trial that has failed, so those are left out here.
void Follower::note_end_of_run(int rank, const RunEnded& ended) {
  const auto trial = job_.relay.trial_of(rank, ended.run_id);
  if (!trial || (ended.outcome != Outcome::returned && ended.outcome != Outcome::paused)) return;
  job_.views.console().note_of_trial(fmt::format(
      "trial {} has {}", *trial, ended.outcome == Outcome::paused ? "paused" : "ended"));
}

// The new files come first, so that jobs/ always shows a starting job that others are there.
void Follower::connect(const std::string& term) {
  if (const LockOwner& owner = *watch_.owner(); owner.release != version) {
    reject(
        "this job has hpsweep {}, and cannot join {}, which has {}; wait for that job, or end it "
        "with hpsweep stop",
        version, owner.description(), owner.release);
  }
  const Connection connection{term, job_.relay.job().name, ++connections_, job_.relay.has_joined()};
  connection.create(directory_);
  if (leader_) leader_->connection.remove(directory_);
  leader_ = {connection, MailboxWriter(connection.to_leader(directory_)),
             MailboxReader(connection.to_job(directory_)), watch_.owner()->description()};
  is_cut_off_ = !leader_->writer.write({encode(ToLeader(job_.relay.offer(job_.now())))});
  if (connection.returns) {
    job_.views.console().note("connecting to the leader, " + leader_->description);
  }
}

void Follower::send_batch() {
  if (!leader_ || is_cut_off_) return;
  auto batch = job_.relay.take_batch(job_.now());
  if (!batch) return;
  const DiskTimer::Access access(*job_.disk);
  is_cut_off_ = !leader_->writer.write({encode(ToLeader(std::move(*batch)))});
}

void Follower::read_orders() {
  read_at_ = job_.now().awake;
  if (!leader_ || is_cut_off_) return;
  const auto lines = leader_->reader.read();
  is_cut_off_ = !lines;
  for (const std::string& line : lines.value_or(std::vector<std::string>{})) {
    auto orders = decode<Orders>(line);
    if (!job_.relay.has_joined() && orders.acknowledged > 0)
      job_.views.console().note("joined the sweep that " + leader_->description + " leads");
    job_.carry_out(orders);
    job_.views.show(orders);
    if (orders.exit) closing_ = std::move(orders.exit);
  }
}

}  // namespace hpsweep

#include "tests/sweep/simulator/array.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {
namespace {

constexpr double step_seconds = 0.125, lock_silence_seconds = 15;

template <class Line>
std::optional<Line> take_line(Array::Mailbox<Line>& mailbox, double now) {
  if (mailbox.lines.empty() || mailbox.lines.front().first > now) return std::nullopt;
  Line line = std::move(mailbox.lines.front().second);
  mailbox.lines.pop_front();
  return line;
}

}  // namespace

Array::~Array() = default;

const History& Array::run() {
  for (int job = 0; job < world.scenario.jobs; ++job) submit(6 * world.random.uniform());
  while (!events_.empty()) {
    const auto event = events_.extract(events_.begin());
    world.now = event.key();
    event.mapped()();
    require(world.now < 50'000, "the sweep never ends");
  }
  require(history.jobs().closed() && history.jobs().closed()->state == JobEnd::done,
          "every job has left with nothing to do, and the sweep is not done");
  return history;
}

Fate Array::draw_fate() {
  if (world.random.below(3) > 0)
    return static_cast<Fate>(world.random.below(static_cast<int>(Fate::disk_full)));
  return world.random.below(2) == 0 ? Fate::killed : Fate::job_frozen;
}

void Array::submit(double delay) {
  const std::vector<Fate>& fates = world.scenario.fates;
  const bool has_hazards = submitted_ < 2 * world.scenario.jobs;
  const Fate fate = submitted_ < std::ssize(fates) ? fates[submitted_]
                    : has_hazards                  ? draw_fate()
                                                   : Fate::none;
  ++submitted_;
  at(world.now + delay,
     [=, this] { tasks_.push_back(std::make_unique<Task>(*this, has_hazards, fate)); });
}

void Array::append(const Record& record) {
  if (const auto* left = std::get_if<Left>(&record); left && left->state == JobEnd::dead)
    require(has_been_silent(left->name), "a job was given up that had not fallen silent");
  world.append(record);
  history.apply(record);
}

bool Array::others_are_at_work(const Task& asking) const {
  return std::ranges::any_of(
      tasks_, [&](const auto& task) { return task.get() != &asking && task->is_at_work(); });
}

// A launch that was cut off before its second record has no name.
bool Array::has_been_silent(const std::string& name) const {
  return name.empty() || names.at(name)->has_been_silent();
}

bool Array::only_the_dead_remain() const {
  const std::set<std::string> jobs = world.auditor.jobs();
  return !jobs.empty() && std::ranges::all_of(jobs, [&](const std::string& name) {
    return names.at(name)->has_gone();
  });
}

Task::Task(Array& array, bool has_hazards, Fate fate)
    : JobRanks(array.world, has_hazards),
      array_(array),
      fate_(fate),
      largest_slots_(1 + static_cast<int>(world.random.below(world.scenario.most_slots))),
      began_(world.now),
      clock_lead_(world.random.below(2) == 0 ? 0 : 7200 * (world.random.uniform() - 0.5)),
      relay_(make_relay()),
      has_bad_slot_(has_hazards && world.scenario.bad_slot && array.names.size() == 1),
      current_at_(ranks_.size()),
      trained_in_term_(array.lock.term) {
  if (fate_ == Fate::killed && world.random.below(2) == 0)
    records_left_ = static_cast<std::int64_t>(world.random.below(30));
  after(10 * world.random.uniform(), [this] { strike(); });
  if (deadline_) after(*deadline_ - now().wall, [] { require(false, "a job outlived its time"); });
  after(0, [this] { step(); });
}

std::string Task::new_name() {
  std::string name = fmt::format("job{}", array_.names.size());
  array_.names[name] = this;
  if (is_excused_) world.mischief.jobs_that_may_lose_epochs.insert(name);
  return name;
}

Relay Task::make_relay() {
  if (fate_ == Fate::time_limit) deadline_ = now().wall + 8 + 10 * world.random.uniform();
  Offer offer = make_ranks(largest_slots_);
  offer.job.name = new_name();
  offer.joins = true;
  return {std::move(offer), deadline_, now()};
}

// Nothing happens in a job that is frozen, or gone.
void Task::at(double time, Then then) {
  array_.at(time, [this, then = std::move(then)]() mutable {
    if (has_gone_) return;
    if (world.now < frozen_until_) return at(frozen_until_, std::move(then));
    try {
      then();
    } catch (const JobKilled&) {
      die();
    }
  });
}

void Task::die() {
  if (loses_power_) {
    world.lose_power();
    array_.history = world.replayed();
  }
  // At this job's time limit a leader pauses its trials, even before it has noticed the death.
  world.mischief.jobs_that_may_lose_epochs.insert(relay_.job().name);
  go(true);
}

template <class Line>
void Task::write(Array::Mailbox<Line>& mailbox, Line line) {
  const double delay = (hazard(world.scenario.delayed) ? 3 : 0.01) * world.random.uniform();
  mailbox.lines.emplace_back(world.now + delay, std::move(line));
}

void Task::strike() {
  const auto any_rank = static_cast<int>(world.random.below(ranks_.size()));
  const auto excuse = [this] {
    is_excused_ = true;
    world.mischief.jobs_that_may_lose_epochs.insert(relay_.job().name);
  };
  const bool saves = can_save(world.scenario.code);
  switch (fate_) {
    case Fate::killed: throw JobKilled();
    case Fate::power_lost:
      if (!still_leads()) throw JobKilled();
      sync();
      world.stop_syncing();
      loses_power_ = true;
      after(2 * world.random.uniform(), [] { throw JobKilled(); });
      break;
    case Fate::rank_broken:
      ranks_[any_rank].break_down();
      excuse();
      break;
    case Fate::job_frozen:
      frozen_seconds_ = 2 + 40 * world.random.uniform();
      frozen_until_ = world.now + frozen_seconds_;
      break;
    case Fate::rank_frozen:
      if (ranks_.size() == 1)
        break;  // That rank is the relay too, so it would be Fate::job_frozen.
      ranks_[any_rank].freeze();
      excuse();
      break;
    case Fate::sigterm:
      after(19, excuse);
      after(30, [] { require(false, "a job outlived its SIGTERM"); });
      [[fallthrough]];
    case Fate::sigusr1:
      send(any_rank, Signalled{fate_ == Fate::sigterm ? Signal::sigterm : Signal::sigusr1});
      if (!saves) excuse();
      break;
    case Fate::stopped:
      if (!lead_) break;
      if (!saves) world.mischief.may_lose_epochs = true;
      handle(event::StopRequested{});
      break;
    default: break;
  }
}

void Task::step() {
  after(step_seconds, [this] { step(); });
  if (++steps_ % 16 == 0) {
    for (Rank& rank : ranks_) rank.send_heartbeat();
    check_slots();
  }
  // Trials that still run are given up just before the deadline, which a leader may hear of late.
  if (deadline_ && now().wall >= *deadline_ - 1 && !std::exchange(is_excused_, true))
    world.mischief.jobs_that_may_lose_epochs.insert(relay_.job().name);
  lead_ ? lead() : follow();
}

void Task::check_slots() {
  check_gpus();
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
    const Assignment* run = ranks_[rank].position() == 0 ? ranks_[rank].uncancelled_run() : nullptr;
    if (run) std::tie(trained_at_, trained_in_term_) = std::pair(awake(), array_.lock.term);
    if (!run || history()[run->trial].runs == run->run) current_at_[rank] = awake();
    require(awake() - current_at_[rank] < 60 || fate_ == Fate::rank_frozen,
            "a trial runs twice at once");
  }
  // Each new leader has to wait for the jobs that may have died, since they would leave work.
  const double for_leaders =
      job_silence_seconds * std::max(array_.lock.term - trained_in_term_ - 3, 0);
  require(awake() - trained_at_ < 150 + for_leaders || has_bad_slot_ ||
              world.scenario.failing > 0 || world.scenario.hanging > 0,
          "a job holds its allocation with nothing to do");
}

void Task::to_coordinator(event::Message message) {
  if (!still_leads()) return relay_.send(message.rank, std::move(message.message), now());
  relay_.note(message.rank, message.message, now());
  handle(message);
}

void Task::follow() {
  auto& lock = array_.lock;
  if (steps_ % 4 == 1) {
    const bool is_free = !lock.owner || world.now - lock.heartbeat > lock_silence_seconds;
    if (is_free || !connection_ || connection_->term != lock.term || connection_->deleted) {
      read_orders();
      if (has_gone_) return;
      if (is_free) return take_lead();
      connection_ = std::make_shared<Array::Connection>(lock.term, relay_.job().name);
      write<ToLeader>(connection_->to_leader, relay_.offer(now()));
      array_.new_connections.push_back(connection_);
    }
  }
  if (!connection_) return;
  if (auto batch = relay_.take_batch(now())) write<ToLeader>(connection_->to_leader, *batch);
  if (awake() >= read_at_ + relay_.read_interval(now())) read_orders();
  // A step is coarse beside a short job's margins.
  const Time next{awake(), now().wall + step_seconds};
  if (const auto closing = has_gone_ ? std::nullopt : relay_.reason_to_leave(next, 600))
    leave(*closing);
}

void Task::read_orders() {
  read_at_ = awake();
  while (connection_ && !connection_->deleted && !has_gone_) {
    const auto orders = take_line(connection_->to_job, world.now);
    if (!orders) return;
    relay_.receive(*orders, now());
    carry_out(*orders);
    if (orders->exit) leave(*orders->exit);
  }
}

void Task::take_lead() {
  connection_.reset();
  lead_ = std::make_shared<Lead>(config());
  array_.lock = {this, lead_->term = array_.lock.term + 1, world.now};
  const bool takes_over = relay_.has_joined() || array_.others_are_at_work(*this);
  lead_->spared = world.recover(lead_->study, takes_over).spared;
  handle(event::Launch{relay_.offer(now()), "", takes_over, world.crash_notes});
  if (!takes_over) world.crash_notes.clear();
  for (const Added& added : world.untaken_requests()) handle(event::AddRequested{added});
}

// The job looks at the lock before it writes. If it has lost it, it comes back as another job.
bool Task::still_leads() {
  if (!lead_ || array_.lock.owner == this) return lead_ != nullptr;
  const Effects effects = lead_->coordinator.handle(event::Fatal{"taken over"}, now());
  relay_.receive(effects, now());
  carry_out({.to_monitors = effects.to_monitors});
  lead_.reset();
  relay_.rename(new_name());
  return false;
}

void Task::lead() {
  if (!still_leads()) return;
  array_.lock.heartbeat = world.now;
  const std::shared_ptr<Lead> lead = lead_;
  for (auto& connection : std::exchange(array_.new_connections, {})) {
    if (connection->term == lead->term) lead->followers[connection->job] = {connection};
  }
  for (const auto& [name, follower] : std::map(lead->followers)) {
    if (awake() < follower.due_at) continue;
    while (lead->followers.contains(name) && !has_gone_) {
      auto line = take_line(follower.connection->to_leader, world.now);
      if (!line) break;
      auto* offer = std::get_if<Offer>(&*line);
      offer ? handle(event::SlotsOffered{*offer})
            : handle(event::Relayed{name, std::get<Batch>(*line)});
    }
    if (lead->followers.contains(name))
      lead->followers[name].due_at = awake() + lead->coordinator.read_interval(name);
  }
  if (steps_ % 8 == 0 && !world.crash_notes.empty()) handle(event::Crashed{world.crash_notes});
  if (steps_ % 4 == 0) {
    for (const Event& request : user_requests()) handle(request);
  }
  handle(event::Tick{});
  if (!has_gone_ && !hazard(world.scenario.delayed)) sync();
}

void Task::handle(const Event& event) {
  if (has_gone_ || !still_leads()) return;
  const Effects effects = lead_->coordinator.handle(event, now());
  for (const Record& record : effects.records) {
    if (records_left_-- == 0) throw JobKilled();
    array_.append(record);
    if (const auto* released = std::get_if<Released>(&record))
      lead_->to_delete.push_back(released->file);
  }
  relay_.receive(effects, now());
  carry_out(effects);
  std::ranges::copy(effects.files_to_delete, std::back_inserter(lead_->to_delete));
  if (loses_power_ && !effects.files_to_delete.empty())
    world.tally.count(Incident::power_lost_after_late_checkpoint);
  for (const auto& [name, orders] : effects.to_jobs) {
    const auto follower = lead_->followers.find(name);
    if (follower == lead_->followers.end()) continue;
    lead_->orders.emplace_back(follower->second.connection, orders);
    follower->second.due_at = 0;
    if (orders.exit) lead_->followers.erase(follower);
  }
  for (const std::string& name : effects.lost_jobs) {
    if (const auto lost = lead_->followers.extract(name)) lost.mapped().connection->deleted = true;
  }
  if (effects.search) {
    const Suggested answer = world.search(*lead_->searcher, *effects.search);
    if (effects.search->awaits_answer()) {
      deliver(-1, 0, 0, [this, answer, term = lead_->term] {
        if (lead_ && lead_->term == term) handle(event::Message{0, answer});
      });
    }
  }
  if (!effects.exit) return;
  if (loses_power_) throw JobKilled();
  sync();
  if (history().jobs().closed()) {
    for (const std::string& file : stray_checkpoints(history(), world.disk.names(), lead_->spared))
      world.disk.erase(file);
  }
  array_.lock.owner = nullptr;
  leave(*effects.exit);
}

void Task::sync() {
  if (loses_power_) return;
  for (auto& [connection, orders] : std::exchange(lead_->orders, {}))
    write(connection->to_job, std::move(orders));
  for (const std::string& file : std::exchange(lead_->to_delete, {})) world.disk.erase(file);
}

void Task::leave(const Closing& closing) {
  const bool may_fail = closing.message.starts_with("trials fail in this job");
  if (closing.kind == Closing::Kind::failed && !may_fail) throw std::logic_error(closing.message);
  // Rank 0 reads its ranks' last messages before it exits.
  for (const auto& [rank, message] : in_flight_) relay_.send(rank, message, now());
  for (const std::string& file : relay_.stray_checkpoints()) world.disk.erase(file);
  go(closing.kind != Closing::Kind::done);
  if (!array_.only_the_dead_remain()) return;
  if (world.auditor.work_waits()) {
    world.tally.count(Incident::trial_left_to_dead_job);
  } else if (deadline_ && history().trials().count(TrialState::running) > 0) {
    world.tally.count(Incident::out_of_time_beside_dead_job);
  }
}

void Task::go(bool requeues) {
  has_gone_ = true;
  if (requeues) array_.submit(30 * world.random.uniform());
}

}  // namespace hpsweep::simulator

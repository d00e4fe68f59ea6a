#include "tests/sweep/simulator/job.hpp"

#include <algorithm>

#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {
namespace {

constexpr double tick_seconds = 0.5;

}  // namespace

Job::Job(World& whole, Fate fate, bool has_hazards, int slots)
    : JobRanks(whole, has_hazards),
      fate_(fate),
      largest_slots_(slots),
      study_(config()),
      searcher_(world.config.make_searcher()),
      began_(world.now) {}

Closing Job::run(bool first, bool retry_failed, std::optional<double> time_limit) {
  has_bad_slot_ = first && has_hazards_ && world.scenario.bad_slot;
  if (time_limit) deadline_ = world.now + *time_limit;
  const std::int64_t epochs = world.config.all_trials() * world.config.epochs.value_or(1);
  records_left_ = static_cast<std::int64_t>(world.random.below(2 * epochs + 10));
  world.recover(study_, false);
  Offer offer = make_ranks(largest_slots_);
  idle_since_.assign(slots().size(), world.now);
  offer.job.name = "only";
  offer.retry_failed = retry_failed;
  offer.seconds_given = time_limit.value_or(0);
  offer.batch.seconds_left = time_limit;
  handle(event::Launch{.offer = offer, .crashes = world.crash_notes});
  if (journal_is_whole_) world.crash_notes.clear();
  for (const Added& added : world.untaken_requests()) handle(event::AddRequested{added});
  handle(event::Tick{});
  after(tick_seconds, [this] { tick(); });
  // After the end, the ranks get a few seconds to leave.
  for (double until = INFINITY; !events_.empty() && events_.begin()->first < until;) {
    const auto event = events_.extract(events_.begin());
    world.now = event.key();
    event.mapped()();
    if (closing_) until = std::min(until, world.now + 10);
    require(world.now - began_ < 20'000, "a launch never ends");
  }
  if (!world.syncs()) throw JobKilled();
  for (const std::string& file : to_delete_) world.disk.erase(file);
  return closing_.value();
}

// Returns false if the disk is full. A launch's fate strikes after some number of records.
bool Job::append(const std::vector<Record>& records) {
  for (const Record& record : records) {
    if (records_left_-- == 0) strike();
    if (disk_is_full() && world.random.below(4) == 0)
      return world.tally.count(Incident::disk_filled), false;
    world.append(record);
    if (const auto* started = std::get_if<Started>(&record)) {
      for (const int rank : slots().at(started->slot))
        require(!broken_ranks_.contains(rank), "a broken rank got a trial", started->slot);
    }
    if (const auto* released = std::get_if<Released>(&record)) to_delete_.push_back(released->file);
  }
  return true;
}

void Job::strike() {
  struck_ = true;
  const auto any_rank = static_cast<int>(world.random.below(ranks_.size()));
  const bool saves = can_save(world.scenario.code);
  // Only a trial that cannot save may lose epochs to a pause that the user asked for, and even that
  // one not if there is a deadline to run on to.
  bool may_lose_epochs = !saves;
  switch (fate_) {
    case Fate::killed: throw JobKilled();
    case Fate::power_lost:
      world.stop_syncing();
      return after(3 * world.random.uniform(), [] { throw JobKilled(); });
    case Fate::rank_broken:
      ranks_[any_rank].break_down();
      may_lose_epochs = true;
      break;
    case Fate::rank_frozen: ranks_[any_rank].freeze(); [[fallthrough]];
    case Fate::disk_full: may_lose_epochs = true; break;
    case Fate::sigusr1:
      send(any_rank, Signalled{Signal::sigusr1});
      may_lose_epochs = !saves && !deadline_;
      break;
    case Fate::sigterm:
      send(any_rank, Signalled{Signal::sigterm});
      after(19, [this] { world.mischief.may_lose_epochs = true; });
      break;
    case Fate::stopped: after(0.1, [this] { handle(event::StopRequested{}); }); break;
    case Fate::search_fails: send(0, SearchFailed{"no luck"}); break;
    default: may_lose_epochs = false;
  }
  // The launch's own record, which resets the auditor, may be the very next.
  if (may_lose_epochs) after(0, [this] { world.mischief.may_lose_epochs = true; });
  if (may_lose_epochs) world.mischief.may_lose_epochs = true;
}

void Job::handle(const Event& event) {
  if (backlog_) return backlog_->push_back(event);
  const auto* message = std::get_if<event::Message>(&event);
  if (message && std::holds_alternative<RankBroken>(message->message))
    broken_ranks_.insert(message->rank);
  // Trials that still run are given up just before the deadline.
  if (deadline_ && world.now >= *deadline_ - std::max(0.25, (*deadline_ - began_) / 25))
    world.mischief.may_lose_epochs = true;
  Effects effects = coordinator_.handle(event, {world.now - began_, world.now});
  if (effects.exit) closing_ = effects.exit;
  if (closing_ && closing_->kind == Closing::Kind::failed &&
      !(struck_ && (fate_ == Fate::disk_full || fate_ == Fate::search_fails)))
    throw std::logic_error(closing_->message);
  if (closing_ && closing_->message.starts_with("a bug")) throw std::logic_error(closing_->message);
  require(!closing_ || closing_->reason != Interruption::deadline || deadline_,
          "a job without a time limit ran out of time");
  if (journal_is_whole_ && !append(effects.records)) {
    journal_is_whole_ = false;
    effects.to_workers.clear();
    if (closing_) closing_->kind = Closing::Kind::failed;
    handle(event::Fatal{"the disk is full"});
  }
  const bool disk_stalls =
      journal_is_whole_ && !effects.records.empty() && hazard(world.scenario.slow_disk / 5);
  disk_stalls ? wait_for_disk(effects) : act_on(effects);
}

// No order goes out before its records are written, and no other event is handled.
void Job::wait_for_disk(const Effects& effects) {
  world.tally.count(Incident::leader_waited_for_disk);
  backlog_.emplace();
  after(4 * world.random.uniform(), [this, effects] {
    act_on(effects);
    const std::deque<Event> backlog = *std::exchange(backlog_, std::nullopt);
    for (const Event& event : backlog) handle(event);
  });
}

void Job::act_on(const Effects& effects) {
  std::ranges::copy(effects.files_to_delete, std::back_inserter(to_delete_));
  carry_out(effects);
  if (effects.search) {
    const double seconds = hazard(world.scenario.delayed) ? 2 : 0.001;
    searcher_free_at_ = std::max(searcher_free_at_, world.now) + seconds;
    Suggested answer = world.search(*searcher_, *effects.search);
    answer.seconds = seconds;
    if (effects.search->awaits_answer())
      after(searcher_free_at_ - world.now, [this, answer] { send(0, answer); });
  }
}

// A released checkpoint is deleted once its record is on the disk.
void Job::sync() {
  if (to_delete_.empty() || !world.syncs() || std::exchange(is_syncing_, true)) return;
  const double seconds = hazard(world.scenario.slow_disk) ? 8 * world.random.uniform() : 0.01;
  after(seconds, [this, count = std::ssize(to_delete_)] {
    is_syncing_ = false;
    for (int i = 0; i < count; ++i) world.disk.erase(to_delete_[i]);
    to_delete_.erase(to_delete_.begin(), to_delete_.begin() + count);
  });
}

void Job::tick() {
  if (closing_) return;
  after(tick_seconds, [this] { tick(); });
  if (++ticks_ % 4 == 0) {
    for (Rank& rank : ranks_) rank.send_heartbeat();
  }
  if (backlog_) return;
  sync();
  if (ticks_ % 4 == 0) {
    world.table.clear();
    for (TrialId id = 0; id < history().size(); ++id)
      world.table.push_back({id, history()[id].epochs()});
  }
  for (const Event& request : user_requests()) handle(request);
  handle(event::Tick{});
  check_slots();
}

void Job::check_slots() {
  const bool is_calm = !struck_ && !deadline_ && !has_bad_slot_ && fate_ != Fate::code_edited &&
                       !(has_hazards_ && world.scenario.failing + world.scenario.hanging > 0) &&
                       !world.config.trial.timeout;
  const Sizing& sizing = config().trial.sizing;
  const bool work_waits =
      is_calm && world.auditor.work_waits(history().jobs().latest_leader().joined.sizes);
  // Where trials differ, a slot may be held for one that needs more.
  const bool may_be_held = sizing.has_formula() || sizing.gpus_per_rank;
  const bool any_trains = std::ranges::any_of(ranks_, &Rank::in_run);
  for (int slot = 0; slot < std::ssize(slots()); ++slot) {
    if (!work_waits || (may_be_held ? any_trains : ranks_[slots()[slot].front()].in_run()))
      idle_since_[slot] = world.now;
    require(world.now - idle_since_[slot] < 30, "a slot idles while there is work", slot);
  }
  check_gpus();
}

}  // namespace hpsweep::simulator

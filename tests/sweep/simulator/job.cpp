#include "tests/sweep/simulator/job.hpp"

namespace hpsweep::simulator {
namespace {

constexpr double tick_seconds = 0.5;

}  // namespace

std::vector<std::string> checkpoint_names(const World& world) {
  std::vector<std::string> names;
  for (const auto& file : world.files) {
    if (!Checkpoint{.file = file.first}.is_users()) names.push_back(file.first);
  }
  return names;
}

Recovery::Plan recover(World& world, Study& study, bool others_run) {
  Recovery recovery(study.history());
  for (const Record& record : world.journal) {
    study.replay(record);
    recovery.replay(record);
  }
  Recovery::Plan plan = recovery.plan(checkpoint_names(world), world.table, others_run);
  require(plan.missing_epochs == 0, "the journal was taken to be behind");
  for (const std::string& file : plan.unneeded) world.files.erase(file);
  return plan;
}

Offer JobRanks::make_ranks(int slots) {
  Offer offer{.job = {.slots = slots}};
  for (int slot = 0; slot < slots; ++slot) {
    offer.slots.emplace_back();
    for (int position = 0; position < world.config.trial.ranks; ++position) {
      offer.slots.back().push_back(static_cast<int>(ranks_.size()));
      offer.ranks.push_back({static_cast<int>(ranks_.size()), "n1"});
      ranks_.emplace_back(*this, slot, position);
    }
  }
  return offer;
}

void JobRanks::deliver(int from, int to, int channel, Then then) {
  const double delay = (hazard(world.scenario.delayed) ? 3 : 0.002) * world.random.uniform();
  double& until = delivered_until_[{from, to, channel}];
  until = std::max(until, world.now + delay);
  at(until, std::move(then));
}

void JobRanks::send(int from, ToCoordinator message) {
  deliver(from, 0, 0,
          [this, sent = in_flight_.insert(in_flight_.end(), {from, std::move(message)})] {
            event::Message arrived = std::move(*sent);
            in_flight_.erase(sent);
            to_coordinator(std::move(arrived));
          });
}

void JobRanks::send(int from, int to, ToWorker message) {
  deliver(from, to, 1, [this, to, message = std::move(message)] { ranks_[to].receive(message); });
}

void JobRanks::carry_out(const Orders& orders) {
  for (const auto& [to, message] : orders.to_workers) send(0, to, message);
  for (const auto& [to, message] : orders.to_monitors)
    deliver(0, to, 2, [this, rank = to, sent = message] { ranks_[rank].receive(sent); });
}

Job::Job(World& whole, Fate fate, bool has_hazards, int slots)
    : JobRanks(whole, has_hazards),
      fate_(fate),
      slots_(slots),
      study_(world.config),
      searcher_(world.config.make_searcher()),
      idle_since_(slots, world.now),
      began_(world.now) {}

Closing Job::run(bool first, bool retry_failed, std::optional<double> time_limit) {
  has_bad_slot_ = first && has_hazards_ && world.scenario.bad_slot;
  if (time_limit) deadline_ = world.now + *time_limit;
  const std::int64_t epochs = world.config.all_trials() * world.config.epochs.value_or(1);
  records_left_ = static_cast<std::int64_t>(world.random.below(2 * epochs + 10));
  recover(world, study_, false);
  Offer offer = make_ranks(slots_);
  offer.job.name = "only";
  offer.retry_failed = retry_failed;
  offer.seconds_given = time_limit.value_or(0);
  offer.batch.seconds_left = time_limit;
  handle(event::Launch{.offer = offer, .crashes = world.crash_notes});
  if (journal_is_whole_) world.crash_notes.clear();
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
  for (const std::string& file : to_delete_) world.files.erase(file);
  return closing_.value();
}

// Returns false if the disk is full. A launch's fate strikes after some number of records.
bool Job::append(const std::vector<Record>& records) {
  for (const Record& record : records) {
    if (records_left_-- == 0) strike();
    if (disk_is_full() && world.random.below(4) == 0) return false;
    world.auditor.see(record);
    world.journal.push_back(record);
    if (const auto* released = std::get_if<Released>(&record)) to_delete_.push_back(released->file);
  }
  return true;
}

void Job::strike() {
  struck_ = true;
  const auto any_rank = static_cast<int>(world.random.below(ranks_.size()));
  const bool can_save = world.scenario.code < Code::epochs_without_state;
  // Only a trial that cannot save may lose epochs to a pause that the user asked for, and even that
  // one not if there is a deadline to run on to.
  bool may_lose_epochs = !can_save;
  switch (fate_) {
    case Fate::killed: throw JobKilled();
    case Fate::rank_frozen: ranks_[any_rank].freeze(); [[fallthrough]];
    case Fate::disk_full: may_lose_epochs = true; break;
    case Fate::sigusr1:
      send(any_rank, Signalled{"SIGUSR1"});
      may_lose_epochs = !can_save && !deadline_;
      break;
    case Fate::sigterm:
      send(any_rank, Signalled{"SIGTERM"});
      after(19, [this] { world.auditor.excuse_lost_epochs(); });
      break;
    case Fate::stopped: after(0.1, [this] { handle(event::StopRequested{}); }); break;
    case Fate::search_fails: send(0, SearchFailed{"no luck"}); break;
    default: may_lose_epochs = false;
  }
  // The launch's own record, which resets the auditor, may be the very next.
  if (may_lose_epochs) after(0, [this] { world.auditor.excuse_lost_epochs(); });
  if (may_lose_epochs) world.auditor.excuse_lost_epochs();
}

void Job::handle(const Event& event) {
  // Trials that still run are given up just before the deadline.
  if (deadline_ && world.now >= *deadline_ - std::max(0.25, (*deadline_ - began_) / 25))
    world.auditor.excuse_lost_epochs();
  Effects effects = coordinator_.handle(event, {world.now - began_, world.now});
  if (effects.exit) closing_ = effects.exit;
  if (closing_ && closing_->kind == Closing::Kind::failed &&
      !(struck_ && (fate_ == Fate::disk_full || fate_ == Fate::search_fails)))
    throw std::logic_error(closing_->message);
  if (closing_ && closing_->message.starts_with("a bug")) throw std::logic_error(closing_->message);
  if (journal_is_whole_ && !append(effects.records)) {
    journal_is_whole_ = false;
    effects.to_workers.clear();
    if (closing_) closing_->kind = Closing::Kind::failed;
    handle(event::Fatal{"the disk is full"});
  }
  for (const std::string& file : effects.files_to_delete) world.files.erase(file);
  carry_out(effects);
  if (effects.search) {
    const double seconds = hazard(world.scenario.delayed) ? 2 : 0.001;
    searcher_free_at_ = std::max(searcher_free_at_, world.now) + seconds;
    Suggested answer = serve(*searcher_, *effects.search);
    answer.seconds = seconds;
    if (effects.search->count > 0)
      after(searcher_free_at_ - world.now, [this, answer] { send(0, answer); });
  }
}

void Job::tick() {
  if (closing_) return;
  const History& history = study_.history();
  // As the journal is synced, the tables are written and the heartbeats come.
  for (const std::string& file : std::exchange(to_delete_, {})) world.files.erase(file);
  if (++ticks_ % 4 == 0) {
    world.table.clear();
    for (TrialId id = 0; id < history.size(); ++id)
      world.table.push_back({id, history[id].epochs()});
    for (Rank& rank : ranks_) rank.send_heartbeat();
  }
  if (history.size() > 0 && hazard(world.scenario.stopping)) {
    const auto trial = static_cast<TrialId>(world.random.below(history.size()));
    world.auditor.note_stop_request(trial);
    handle(event::StopRequested{trial});
  }
  handle(event::Tick{});

  const bool is_calm = !struck_ && !deadline_ && !has_bad_slot_ && fate_ != Fate::code_edited &&
                       !(has_hazards_ && world.scenario.failing + world.scenario.hanging > 0) &&
                       !world.config.trial.timeout;
  const bool work_waits = is_calm && world.auditor.work_waits();
  for (int slot = 0; slot < slots_; ++slot) {
    if (!work_waits || ranks_[slot * std::size_t(world.config.trial.ranks)].in_run())
      idle_since_[slot] = world.now;
    require(world.now - idle_since_[slot] < 30, "a slot idles while there is work", slot);
  }
  after(tick_seconds, [this] { tick(); });
}

}  // namespace hpsweep::simulator

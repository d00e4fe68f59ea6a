#include "tests/sweep/simulator/rank.hpp"

#include <algorithm>
#include <cmath>

#include "tests/sweep/simulator/job_ranks.hpp"
#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {

const std::vector<int>& Rank::slot() const { return job_.slots()[slot_]; }

Rank& Rank::peer(int position) const { return job_.rank(slot()[position]); }

RunMachine& Rank::machine() {
  if (cancelled_ == machine_->id()) machine_->cancel();
  if (winding_down_) machine_->wind_down();
  return *machine_;
}

void Rank::freeze() {
  worker_runs_ = monitor_runs_ = false;
  job_.world.tally.count(Incident::rank_frozen);
}

void Rank::break_down() {
  is_damaged_ = job_.world.random.below(2) == 0;
  if (is_damaged_) return;
  worker_runs_ = false;
  job_.world.tally.count(Incident::worker_died);
  job_.send(rank_, RankBroken{0, "its worker has died"});
}

void Rank::send_heartbeat() {
  if (!monitor_runs_) return;
  job_.send(rank_, Heartbeat{.run_id = machine_ ? machine_->id() : 0,
                             .idle_seconds = busy_ ? 0 : job_.awake() - active_at_});
}

void Rank::receive(const ToWorker& message) {
  if (!worker_runs_) return;
  inbox_.push_back(message);
  if (waiting_) return drive(*std::exchange(waiting_, std::nullopt));
  machine_ ? take_messages() : take_start();
  pass_barrier();
}

void Rank::receive(const ToMonitor& message) {
  if (!monitor_runs_) return;
  if (const auto* cancel = std::get_if<CancelRun>(&message)) cancelled_ = cancel->run_id;
  if (const auto* order = std::get_if<AwaitReplies>(&message);
      order && machine_ && machine_->id() == order->run_id)
    machine_->await_replies();
  winding_down_ = winding_down_ || std::holds_alternative<WindDown>(message);
  if (const auto* leave = std::get_if<LeaveSlot>(&message)) {
    closed_slots_.insert(leave->slot);
    leaving_ = leave->slot;
    answer_leaving();
    if (collective_ && slot_ == leave->slot && worker_runs_) give_up_collective();
  }
  pass_barrier();
  if (part_ && part_->is_written && cancelled_ == machine_->id() && worker_runs_) end_write();
  if (waiting_ && worker_runs_) drive(*std::exchange(waiting_, std::nullopt));
}

void Rank::answer_leaving() {
  if (!leaving_ || !worker_runs_ || (machine_ && slot_ == leaving_)) return;
  leaving_.reset();
  job_.world.tally.count(Incident::rank_returned);
  job_.send(rank_, RankReturned{});
}

void Rank::work(double seconds, Then then) {
  busy_ = true;
  job_.after(seconds, [this, then = std::move(then)] {
    busy_ = false;
    active_at_ = job_.awake();
    if (worker_runs_) then();
  });
}

void Rank::take_start() {
  while (!machine_ && !inbox_.empty()) {
    const ToWorker message = std::move(inbox_.front());
    inbox_.pop_front();
    const auto* start = std::get_if<StartRun>(&message);
    if (start == nullptr || closed_slots_.contains(start->slot)) continue;
    slot_ = start->slot;
    position_ = static_cast<int>(std::ranges::find(slot(), rank_) - slot().begin());
    if (position_ == 0) send_to_peers(message);
    machine_.emplace(job_.config(), *start, position_, silent_peers_[slot_], job_.world.now);
    out_of_step_ = has_finished_ = false;
    work(0.05, [this] {
      take_messages();
      code_.begin();
    });
  }
}

void Rank::send_to_peers(const ToWorker& message) {
  for (int other = 1; other < size(); ++other) job_.send(rank_, slot()[other], message);
}

void Rank::take_messages() {
  for (; !inbox_.empty() && !std::holds_alternative<StartRun>(inbox_.front()); inbox_.pop_front())
    machine_->receive(inbox_.front());
  if (const auto news = machine().news_for_peers(job_.world.now)) {
    job_.world.tally.count(Incident::answer_for_peer);
    send_to_peers(news->message);
  }
}

void Rank::wait(const action::Wait& wait, Then then) {
  waiting_ = std::move(then);
  if (wait.until <= job_.world.now || std::isinf(wait.until)) return;
  job_.at(wait.until, [this] {
    if (waiting_ && worker_runs_) drive(*std::exchange(waiting_, std::nullopt));
  });
}

void Rank::drive(Then then) {
  take_messages();
  while (true) {
    const Action next = machine().next(job_.world.now);
    if (std::holds_alternative<action::Return>(next)) return then();
    if (std::holds_alternative<action::Unwind>(next)) return has_left_ ? finish() : code_.unwind();
    if (const auto* pause = std::get_if<action::Wait>(&next)) return wait(*pause, std::move(then));
    if (const auto* send = std::get_if<action::Send>(&next)) {
      job_.send(rank_, send->message);
    } else if (const auto* to_peers = std::get_if<action::SendToPeers>(&next)) {
      send_to_peers(to_peers->message);
    } else if (const auto* to_root = std::get_if<action::SendToRoot>(&next)) {
      job_.send(rank_, slot().front(), to_root->message);
    } else if (const auto* from = std::get_if<action::LoadCheckpoint>(&next)) {
      if (!code_.load(from->checkpoint)) return;
    } else if (const auto* step = std::get_if<action::Synchronize>(&next)) {
      return join({step->step, 0, [this, then](auto word) { word ? drive(then) : leave(); }});
    } else if (const auto* write = std::get_if<action::WriteCheckpoint>(&next)) {
      // The ranks first compare what they have to save.
      const Step compare{Step::Kind::all_reduce, static_cast<std::uint64_t>(write->epoch)};
      return join({compare, 0, [this, then, write = *write](auto word) {
                     word ? write_part(write, then) : leave();
                   }});
    } else if (std::holds_alternative<action::AwaitWrite>(next)) {
      if (part_) return void(awaiting_write_ = [this, then] { drive(then); });
    } else if (const auto* adopt = std::get_if<action::AdoptCheckpoint>(&next)) {
      if (adopt->path != code_.user_checkpoint_name())
        job_.world.tally.count(Incident::checkpoint_held);
      machine_->checkpoint_adopted({.file = adopt->path});
    } else {
      return work(job_.write_seconds(0.1), [=, this] {
        if (machine().over()) return leave();
        if (!code_.save(code_.user_checkpoint_name())) return;
        machine_->code_has_saved(code_.user_checkpoint_name());
        drive(then);
      });
    }
  }
}

// One write in three outlasts an epoch or two, if it is in the background.
void Rank::write_part(const action::WriteCheckpoint& write, Then then) {
  require(!part_, "two checkpoints are written at once");
  World& world = job_.world;
  const bool is_long = write.in_background && world.random.below(3) == 0;
  const double seconds = job_.write_seconds(is_long ? 2.5 * world.random.uniform() : 0.1);
  part_ = {write, code_.state()};
  busy_ = !write.in_background;
  job_.after(seconds, [this, run = machine_->id()] {
    if (!worker_runs_) return;
    require(machine_ && machine_->id() == run, "a write has outlived its run");
    if (cancelled_ == run) return end_write();
    part_->is_written = true;
    if (job_.disk_is_full()) {
      part_->has_failed = true;
      return job_.send(rank_, RunEnded{run, Outcome::storage_fault, "the disk is full"});
    }
    if (position_ > 0) job_.write(part_->write.file, position_, size(), part_->copy);
    peer(0).commit_parts();
  });
  if (write.in_background) {
    machine_->checkpoint_copied();
    return drive(std::move(then));
  }
  awaiting_write_ = [=, this] {
    busy_ = false;
    active_at_ = job_.awake();
    if (machine().over()) return leave();
    machine_->checkpoint_saved(code_.checkpoint(write.epoch, write.file), seconds, job_.world.now);
    drive(then);
  };
}

// On rank 0, whose part is the checkpoint's main file, and so comes last.
void Rank::commit_parts() {
  for (int other = 0; other < size(); ++other) {
    const Rank& rank = peer(other);
    if (rank.slot_ != slot_ || !rank.part_ || !rank.part_->is_written || rank.part_->has_failed)
      return;
  }
  if (!worker_runs_) return;
  const action::WriteCheckpoint write = part_->write;
  job_.write(write.file, 0, size(), part_->copy);
  if (size() > 1) job_.world.tally.count(Incident::parts_committed);
  if (write.in_background)
    job_.send(rank_,
              CheckpointSaved{machine_->id(), code_.checkpoint(write.epoch, write.file), 0.1});
  for (int other = 0; other < size(); ++other) {
    if (peer(other).worker_runs_) peer(other).end_write();
  }
}

void Rank::end_write() {
  part_.reset();
  if (awaiting_write_) (*std::exchange(awaiting_write_, std::nullopt))();
}

// As TrialCommunicator: the last rank to come shows whether all are at the same step.
void Rank::join(Collective collective) {
  collective_ = std::move(collective);
  if (closed_slots_.contains(slot_)) return give_up_collective();
  std::optional<std::uint64_t> word = 0;
  for (int other = 0; other < size(); ++other) {
    const auto& theirs = peer(other).collective_;
    if (!theirs || peer(other).slot_ != slot_) return;
    if (theirs->step.kind != collective_->step.kind ||
        theirs->step.count != collective_->step.count) {
      word.reset();
    }
    if (word) *word |= theirs->word;
  }
  for (int other = 0; other < size(); ++other) {
    Rank& rank = peer(other);
    rank.out_of_step_ = rank.out_of_step_ || !word;
    rank.work(0.001, [then = std::move(rank.collective_->then), word] { then(word); });
    rank.collective_.reset();
  }
}

void Rank::give_up_collective() {
  const Collective given_up = *std::exchange(collective_, std::nullopt);
  const bool is_end = given_up.step.kind == Step::Kind::trial_end;
  work(0.001, [=] { given_up.then(is_end ? std::optional<std::uint64_t>(1) : std::nullopt); });
}

void Rank::fail(Outcome outcome, const std::string& cause) {
  if (out_of_step_) return leave();
  machine().fail(outcome, cause);
  drive([this] { leave(); });
}

void Rank::await_ranks(int epoch, Then then) {
  barrier_ = epoch;
  at_barrier_ = std::move(then);
  for (int other = 0; other < size(); ++other) peer(other).pass_barrier();
}

void Rank::pass_barrier() {
  if (!at_barrier_ || !worker_runs_) return;
  if (machine().over() || root_has_left()) {
    at_barrier_.reset();
    return leave();
  }
  for (int other = 0; other < size(); ++other) {
    if (peer(other).slot_ != slot_ || peer(other).barrier_ < barrier_) return;
  }
  // A collective takes the same network as hpsweep's messages, so they arrive before it ends.
  const int root = slot().front();
  double until = job_.world.now;
  for (int other = 1; other < size(); ++other)
    until = std::max(until, job_.arrival_of_sent(slot()[other], root));
  work(until - job_.world.now, *std::exchange(at_barrier_, std::nullopt));
}

void Rank::clean_up() {
  if (!is_damaged_) return;
  job_.world.tally.count(Incident::rank_damaged);
  job_.send(rank_, RankBroken{machine_->id(), "its device has failed"});
}

// As in the worker, a run that was cut off is cleaned up first, and one that returned last.
void Rank::leave() {
  has_finished_ = true;
  barrier_ = 0;
  const bool was_cut_off = machine().over();
  if (was_cut_off) clean_up();
  join({{Step::Kind::trial_end},
        machine().knows_why_it_ended() ? 1U : 0U,
        [=, this](std::optional<std::uint64_t> explained) {
          if (!explained) return leave();
          has_left_ = {*explained != 0, was_cut_off};
          if (*explained != 0 || out_of_step_) return finish();
          machine_->all_returned();
          drive([this] { finish(); });
        }});
}

void Rank::finish() {
  const auto [is_explained, was_cut_off] = *std::exchange(has_left_, std::nullopt);
  machine_->finish(is_explained, out_of_step_ && !is_explained ? "out of step" : "", {});
  drive([this, was_cut_off] {
    if (!was_cut_off) clean_up();
    work(job_.hazard(job_.world.scenario.delayed) ? 2 : 0.001, [this] {
      if (position_ == 0) job_.send(rank_, machine_->release());
      machine_.reset();
      answer_leaving();
      take_start();
    });
  });
}

}  // namespace hpsweep::simulator

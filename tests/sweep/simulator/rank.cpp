#include "tests/sweep/simulator/rank.hpp"

#include "tests/sweep/simulator/job_ranks.hpp"
#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {

int Rank::world_rank() const { return slot_ * job_.world.config.trial.ranks + position_; }

Rank& Rank::peer(int position) const { return job_.rank(world_rank() - position_ + position); }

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
  job_.send(world_rank(), RankBroken{0, "its worker has died"});
}

void Rank::send_heartbeat() {
  if (!monitor_runs_) return;
  job_.send(world_rank(), Heartbeat{.run_id = machine_ ? machine_->id() : 0,
                                    .idle_seconds = busy_ ? 0 : job_.awake() - active_at_});
}

void Rank::receive(const ToWorker& message) {
  if (!worker_runs_) return;
  inbox_.push_back(message);
  if (waiting_) return drive(*std::exchange(waiting_, std::nullopt));
  take_start();
}

void Rank::receive(const ToMonitor& message) {
  if (!monitor_runs_) return;
  if (const auto* cancel = std::get_if<CancelRun>(&message)) cancelled_ = cancel->run_id;
  winding_down_ = winding_down_ || std::holds_alternative<WindDown>(message);
  if (waiting_ && worker_runs_) drive(*std::exchange(waiting_, std::nullopt));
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
    if (start == nullptr) continue;
    for (int other = 1; position_ == 0 && other < job_.world.config.trial.ranks; ++other)
      job_.send(world_rank(), world_rank() + other, message);
    machine_.emplace(job_.world.config, *start, position_, job_.world.now);
    out_of_step_ = false;
    work(0.05, [this] { code_.begin(); });
  }
}

void Rank::drive(Then then) {
  for (; !inbox_.empty() && !std::holds_alternative<StartRun>(inbox_.front()); inbox_.pop_front())
    machine_->receive(inbox_.front());
  while (true) {
    const Action next = machine().next(job_.world.now);
    if (std::holds_alternative<action::Return>(next)) return then();
    if (std::holds_alternative<action::Unwind>(next)) return code_.unwind();
    if (std::holds_alternative<action::Wait>(next)) return void(waiting_ = std::move(then));
    if (const auto* send = std::get_if<action::Send>(&next)) {
      job_.send(world_rank(), send->message);
    } else if (const auto* to_peers = std::get_if<action::SendToPeers>(&next)) {
      for (int other = 1; other < job_.world.config.trial.ranks; ++other)
        job_.send(world_rank(), world_rank() + other, to_peers->message);
    } else if (const auto* from = std::get_if<action::LoadCheckpoint>(&next)) {
      if (!code_.load(from->checkpoint)) return;
    } else if (const auto* step = std::get_if<action::Synchronize>(&next)) {
      return join({step->step, step->word, [this, then](std::optional<std::uint64_t> word) {
                     if (!word) return leave();
                     machine_->synchronized(*word);
                     drive(then);
                   }});
    } else if (std::holds_alternative<action::AwaitWrite>(next)) {
      if (is_writing_) return void(awaiting_write_ = std::move(then));
    } else {
      const auto* write = std::get_if<action::WriteCheckpoint>(&next);
      require(!is_writing_, "two checkpoints are written at once");
      if (write && write->in_background) {
        write_in_background(*write);
        continue;
      }
      const double seconds = job_.write_seconds(0.1);
      const std::string file = write ? write->file : code_.user_checkpoint_name();
      return work(seconds, [=, this] {
        if (machine().over()) return leave();
        if (!code_.save(file)) return;
        machine_->checkpoint_saved({.file = file}, seconds, job_.world.now);
        drive(then);
      });
    }
  }
}

// As BackgroundCheckpoint. One write in three outlasts an epoch or two.
void Rank::write_in_background(const action::WriteCheckpoint& write) {
  World& world = job_.world;
  const double seconds =
      job_.write_seconds(world.random.below(3) == 0 ? 2.5 * world.random.uniform() : 0.1);
  is_writing_ = true;
  machine_->checkpoint_copied();
  job_.after(seconds, [=, this, copy = code_.state(), run = machine_->id()] {
    if (!worker_runs_) return;
    require(machine_ && machine_->id() == run, "a write has outlived its run");
    is_writing_ = false;
    if (cancelled_ != run && job_.disk_is_full()) {
      job_.send(world_rank(), RunEnded{run, Outcome::out_of_space, "the disk is full"});
    } else if (cancelled_ != run) {
      job_.write(write.file, position_, copy);
      job_.send(world_rank(), CheckpointSaved{run, {write.epoch, write.file}, 0.1});
    }
    if (awaiting_write_) drive(*std::exchange(awaiting_write_, std::nullopt));
  });
}

// As TrialCommunicator: the last rank to come shows whether all are at the same step.
void Rank::join(Collective collective) {
  collective_ = std::move(collective);
  const int size = job_.world.config.trial.ranks;
  std::optional<std::uint64_t> word = 0;
  for (int other = 0; other < size; ++other) {
    const auto& theirs = peer(other).collective_;
    if (!theirs) return;
    if (theirs->step.kind != collective_->step.kind ||
        theirs->step.count != collective_->step.count) {
      word.reset();
    }
    if (word) *word |= theirs->word;
  }
  for (int other = 0; other < size; ++other) {
    Rank& rank = peer(other);
    rank.out_of_step_ = rank.out_of_step_ || !word;
    rank.work(0.001, [then = std::move(rank.collective_->then), word] { then(word); });
    rank.collective_.reset();
  }
}

void Rank::fail(Outcome outcome, const std::string& cause) {
  if (out_of_step_) return leave();
  machine().fail(outcome, cause);
  drive([this] { leave(); });
}

void Rank::clean_up() {
  if (!is_damaged_) return;
  job_.world.tally.count(Incident::rank_damaged);
  job_.send(world_rank(), RankBroken{machine_->id(), "its device has failed"});
}

// As in the worker, a run that was cut off is cleaned up first, and one that returned last.
void Rank::leave() {
  const bool was_cut_off = machine().over();
  if (was_cut_off) clean_up();
  join({{Step::Kind::trial_end},
        machine().knows_why_it_ended() ? 1U : 0U,
        [=, this](std::optional<std::uint64_t> explained) {
          if (!explained) return leave();
          machine_->finish(*explained != 0, out_of_step_ && *explained == 0 ? "out of step" : "",
                           {});
          drive([=, this] {
            if (!was_cut_off) clean_up();
            work(job_.hazard(job_.world.scenario.delayed) ? 2 : 0.001, [this] {
              if (position_ == 0) job_.send(world_rank(), machine_->release());
              machine_.reset();
              take_start();
            });
          });
        }});
}

}  // namespace hpsweep::simulator

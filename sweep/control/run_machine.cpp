#include "sweep/control/run_machine.hpp"

#include <limits>

#include "core/base/error.hpp"
#include "core/base/invariant.hpp"

// A run's start and end, and the loop that epochs() drives. Reports are in run_machine_reports.cpp.
namespace hpsweep {
namespace {

std::string unusable_checkpoint(const Checkpoint& checkpoint) {
  return fmt::format(
      "its code no longer fits the checkpoint {}, which was saved by {}; undo the edit, or delete "
      "the checkpoint to start the trial again, and pass --retry-failed",
      checkpoint.file,
      checkpoint.is_users() ? "the trial's own code" : "epochs() from the objects given to it");
}

}  // namespace

RunMachine::RunMachine(const Config& config, StartRun start, int rank, double now)
    : config_(config),
      start_(std::move(start)),
      rank_(rank),
      awaits_restore_(assignment().resume_from.has_value()),
      verdict_(assignment().verdict),
      plan_(assignment().checkpoint),
      should_checkpoint_(plan_.next_epoch),
      epoch_began_(now),
      saved_at_(now) {
  if (assignment().resume_from) epoch_ = saved_epoch_ = assignment().resume_from->epoch;
}

std::uint64_t RunMachine::epoch_seed() const {
  const int epoch = phase_ == Phase::after_loop ? epoch_ + 1 : iteration_;
  return Random(assignment().seed).fork(epoch).fork(rank_).next() >> 33;
}

std::optional<int> RunMachine::max_epochs() const {
  return phase_ == Phase::own_loop ? config_.epochs : config_.epochs.value_or(1);
}

bool RunMachine::root_has_left() const {
  return !is_root() && phase_ == Phase::own_loop && reply_ &&
         (reply_->verdict == Verdict::stop || reply_->verdict == Verdict::pause);
}

// No StartRun can come before this run is over, so all else is either for this run or late.
void RunMachine::receive(const ToWorker& message) {
  if (const auto* reply = std::get_if<ReportReply>(&message)) {
    if (reply->run_id == id()) reply_ = *reply;
  } else if (const auto* request = std::get_if<CheckpointRequest>(&message)) {
    if (request->run_id == id()) should_checkpoint_ = request->save;
  }
}

Action RunMachine::next(double now) {
  while (actions_.empty() && !tasks_.empty()) {
    if (cancelled_) {
      tasks_.clear();
      return action::Unwind{};
    }
    const Task task = tasks_.front();
    tasks_.pop_front();
    if (perform(task, now)) continue;
    tasks_.push_front(task);
    return action::Wait{};
  }
  if (actions_.empty()) return action::Return{};
  Action first = std::move(actions_.front());
  actions_.pop_front();
  return first;
}

// Returns false if the task has to wait for a message.
bool RunMachine::perform(Task task, double now) {
  const bool breaks = closing_step_.kind == Step::Kind::loop_break;
  switch (task) {
    case Task::await_reply: return take_reply(now);
    case Task::await_root: return follow_root();
    case Task::save_on_request:
      if (plan_.now && !saved_in_call_) actions_.emplace_back(action::SaveUserCheckpoint{});
      break;
    case Task::obey_verdict: obey_verdict(now); break;
    case Task::report_missing_epoch:
      // An epoch without the metric still needs its row and its verdict.
      if (std::cmp_less(epoch_, closing_step_.count) && (!breaks || !unsent_.empty()))
        report_epoch({}, {.last = breaks}, now);
      break;
    case Task::conclude:
      if (!told_to_end()) ask(Conclude{id(), has_state_}, now);
      break;
    case Task::synchronize:
      // Only rank 0 knows the epoch and its verdict, and this word takes them to the others.
      actions_.emplace_back(action::Synchronize{
          closing_step_,
          is_root() ? static_cast<std::uint64_t>(epoch_) << 8 | static_cast<unsigned>(verdict_)
                    : 0});
      break;
    case Task::await_write:
      // So there is one copy of the state at most, and checkpoints are journalled in order.
      if (checkpoint_is_due()) await_write();
      break;
    case Task::write_checkpoint:
      if (!std::exchange(plan_.now, false) || saved_epoch_ == epoch_) break;
      invariant(has_state_, "only a trial with state is told to save it");
      // A name is never used twice, so no file is replaced while the journal still points at it.
      actions_.emplace_back(action::WriteCheckpoint{
          epoch_, checkpoint_name(assignment().trial, epoch_, assignment().run),
          may_write_in_background()});
      break;
    case Task::begin_epoch: begin_epoch(now); break;
    case Task::leave_loop: phase_ = Phase::after_loop; break;
    case Task::release_peers:
      // A rank that reports once more than rank 0 did must not wait for a verdict.
      actions_.emplace_back(
          action::SendToPeers{ReportReply{id(), std::numeric_limits<int>::max()}});
      break;
  }
  return true;
}

// Returns false, with an Unwind to come, if the run is over.
bool RunMachine::begin_call() {
  tasks_.clear();
  actions_.clear();
  reported_epoch_ = saved_in_call_ = false;
  if (over()) actions_.emplace_back(action::Unwind{});
  return !over();
}

void RunMachine::end(Outcome outcome) {
  outcome_ = outcome;
  tasks_.clear();
  actions_.emplace_back(action::Unwind{});
}

void RunMachine::ask(ToCoordinator question, double now) {
  invariant(is_root(), "only a trial's rank 0 asks the coordinator");
  reply_.reset();
  asked_at_ = now;
  actions_.emplace_back(action::Send{std::move(question)});
  tasks_.push_front(Task::await_reply);
}

bool RunMachine::take_reply(double now) {
  if (!reply_) return false;
  waited_seconds_ += now - asked_at_;
  answered_at_ = now;
  verdict_ = reply_->verdict;
  // A body that reports twice saves once, at its end, if either reply asks for that.
  const bool still_due = phase_ == Phase::in_loop && plan_.now;
  plan_ = reply_->checkpoint;
  plan_.now = plan_.now || still_due;
  return true;
}

void RunMachine::enter_loop(bool has_state) {
  if (!begin_call()) return;
  if (phase_ != Phase::own_loop) hpsweep::fail("it calls epochs() twice; a trial has one loop");
  if (const auto& from = assignment().resume_from) {
    if (!has_state || from->is_users()) throw Error(unusable_checkpoint(*from));
    actions_.emplace_back(action::LoadCheckpoint{*from});
  }
  phase_ = Phase::in_loop;
  has_state_ = has_state;
  plan_.now = false;
  tasks_ = {Task::synchronize};
}

void RunMachine::next_epoch() {
  if (!begin_call() || phase_ != Phase::in_loop) return;
  close_iteration(Step::Kind::epoch_end, Break::together);
  tasks_.push_back(Task::begin_epoch);
}

void RunMachine::break_loop(Break how) {
  if (phase_ != Phase::in_loop || !begin_call()) return;
  close_iteration(Step::Kind::loop_break, how);
  tasks_.push_back(Task::leave_loop);
}

void RunMachine::close_iteration(Step::Kind kind, Break how) {
  if (iteration_ == 0) return;
  closing_step_ = {kind, static_cast<std::uint64_t>(std::exchange(iteration_, 0))};
  if (is_root()) tasks_.push_back(Task::report_missing_epoch);
  if (is_root() && kind == Step::Kind::loop_break) tasks_.push_back(Task::conclude);
  if (how == Break::together) tasks_.push_back(Task::synchronize);
  if (is_root()) tasks_.insert(tasks_.end(), {Task::await_write, Task::write_checkpoint});
}

// A copy gains nothing if no training follows. Under PBT, the other trials are about to take over
// these weights. A trial that trained on during the write would leave them only stale ones.
bool RunMachine::may_write_in_background() const {
  return verdict_ == Verdict::proceed && !config_.scheduler.changes_params;
}

bool RunMachine::expects_copy(double now) const {
  const bool interval_passes =
      now - saved_at_ + 1.5 * latest_epoch_seconds_ >= config_.checkpoint_interval;
  return is_root() && iteration_ > 0 && iteration_ < max_epochs() && may_write_in_background() &&
         (interval_passes || config_.objective.best_epoch);
}

void RunMachine::await_write() {
  if (std::exchange(is_writing_, false)) actions_.emplace_back(action::AwaitWrite{});
}

void RunMachine::synchronized(std::uint64_t word) {
  epoch_ = static_cast<int>(word >> 8);
  verdict_ = static_cast<Verdict>(word & 0xff);
}

void RunMachine::begin_epoch(double now) {
  if (verdict_ == Verdict::pause) return end(Outcome::paused);
  if (verdict_ != Verdict::proceed || epoch_ >= max_epochs()) {
    phase_ = Phase::after_loop;
    return;
  }
  epoch_began_ = now;
  iteration_ = epoch_ + 1;
}

void RunMachine::checkpoint_saved(Checkpoint checkpoint, double seconds, double now) {
  checkpoint.epoch = saved_epoch_ = epoch_;
  saved_at_ = now;
  saved_in_call_ = true;
  actions_.emplace_back(
      action::Send{CheckpointSaved{id(), std::move(checkpoint), seconds, seconds}});
}

void RunMachine::checkpoint_copied() {
  saved_epoch_ = epoch_;
  is_writing_ = true;
}

void RunMachine::note(Params notes) {
  if (begin_call() && is_root()) actions_.emplace_back(action::Send{Note{id(), std::move(notes)}});
}

void RunMachine::skip(std::string reason, Outcome outcome) {
  if (!begin_call()) return;
  if (config_.trial.ranks == 1) {
    skip_reason_ = std::move(reason);
    return end(outcome);
  }
  // The other ranks may wait for this one in a collective, so they have to be cancelled.
  fail(outcome, std::move(reason));
  actions_.emplace_back(action::Unwind{});
}

void RunMachine::returned(double now) {
  if (!begin_call()) return;
  const auto& from = assignment().resume_from;
  // Its reports were dropped, as those of the code before the loop are on a resume.
  if (phase_ == Phase::own_loop && from && !from->is_users())
    throw Error(unusable_checkpoint(*from));
  if (!is_root()) return;
  if (phase_ == Phase::own_loop) tasks_.push_back(Task::release_peers);
  if (unsent_.empty()) return;
  if (epoch_ == 0) return report_epoch({}, {.last = true}, now);
  actions_.emplace_back(action::Send{Amend{id(), epoch_, std::exchange(unsent_, {})}});
}

void RunMachine::fail(Outcome outcome, std::string cause) {
  tasks_.clear();
  actions_.clear();
  if (over() || root_has_left()) return;
  outcome_ = outcome == Outcome::failed && awaits_restore_ ? Outcome::failed_to_resume : outcome;
  announced_ = true;
  await_write();  // The trial's next run goes on from that checkpoint.
  actions_.emplace_back(action::Send{RunEnded{id(), *outcome_, std::move(cause)}});
}

void RunMachine::finish(bool explained, std::string mismatch,
                        std::optional<std::vector<std::string>> unread) {
  tasks_.clear();
  actions_.clear();
  await_write();
  if (!is_root() || failed() || (explained && !outcome_)) return;
  if (!outcome_) outcome_ = mismatch.empty() ? Outcome::returned : Outcome::failed;
  if (outcome_ != Outcome::returned) unread.reset();
  actions_.emplace_back(action::Send{
      RunEnded{id(), *outcome_, outcome_ == Outcome::skipped ? skip_reason_ : std::move(mismatch),
               true, std::move(unread)}});
}

}  // namespace hpsweep

#include "sweep/run/run_machine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/invariant.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

std::string cut_off_text(const std::string& metric, int epochs) {
  return fmt::format(
      "the command reports {}more often than sweep.epochs allows, so it is cut off after {}, and "
      "what it would save later is lost; if it evaluates before training, make the pattern skip "
      "that line; if it has several processes, let one report; or else raise sweep.epochs",
      metric.empty() ? "" : metric + " ", count_of(epochs, "epoch"));
}

}  // namespace

RunMachine::RunMachine(const Config& config, StartRun start, int rank, double now)
    : config_(config),
      start_(std::move(start)),
      rank_(rank),
      epochs_(config, id(), assignment().resume_from ? assignment().resume_from->epoch : 0, now),
      saves_(config, start_, now),
      verdict_(assignment().verdict) {}

// Returns false, with an Unwind to come, if the run is over.
bool RunMachine::begin_call() {
  drop_call();
  reported_epoch_ = false;
  saves_.begin_call();
  if (over()) actions_.emplace_back(action::Unwind{});
  return !over();
}

void RunMachine::drop_call() {
  tasks_.clear();
  actions_.clear();
}

void RunMachine::queue(auto optional_action) {
  if (optional_action) actions_.emplace_back(std::move(*optional_action));
}

void RunMachine::send_to_peers(ToWorker message) {
  actions_.emplace_back(action::SendToPeers{std::move(message)});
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
  const int epoch = epochs_.done();
  switch (task) {
    case Task::await_reply: return take_reply(now);
    case Task::await_root: return follow_root();
    case Task::save_on_request:
      if (saves_.asks_code_to_save()) actions_.emplace_back(action::SaveUserCheckpoint{});
      break;
    case Task::obey_verdict: obey_verdict(now); break;
    case Task::report_missing_epoch:
      // An epoch without the metric still needs its row and its verdict.
      if (std::cmp_less(epoch, closing_step_.count) && (!breaks || epochs_.has_unsent()))
        report_epoch({}, {.last = breaks}, now);
      break;
    case Task::conclude:
      if (!ends_trial(verdict_)) ask(Conclude{id(), saves_.has_state()}, now);
      break;
    case Task::synchronize:
      // Only rank 0 knows the epoch and its verdict, and this word takes them to the others.
      actions_.emplace_back(action::Synchronize{
          closing_step_,
          is_root() ? static_cast<std::uint64_t>(epoch) << 8 | static_cast<unsigned>(verdict_)
                    : 0});
      break;
    case Task::await_write:
      if (saves_.write_is_due(epoch)) queue(saves_.await_write());
      break;
    case Task::write_checkpoint: queue(saves_.begin_write(epoch, verdict_)); break;
    case Task::begin_epoch: begin_epoch(now); break;
    case Task::leave_loop: epochs_.leave_loop(); break;
    case Task::release_peers:
      // A rank that reports once more than rank 0 did must not wait for a verdict.
      send_to_peers(ReportReply{id(), std::numeric_limits<int>::max()});
      break;
  }
  return true;
}

void RunMachine::synchronized(std::uint64_t word) {
  epochs_.follow(static_cast<int>(word >> 8));
  verdict_ = static_cast<Verdict>(word & 0xff);
}

// No StartRun can come before this run is over, so all else is either for this run or late.
void RunMachine::receive(const ToWorker& message) {
  if (const auto* reply = std::get_if<ReportReply>(&message)) {
    if (reply->run_id == id()) replies_.receive(*reply);
  } else if (const auto* request = std::get_if<CheckpointRequest>(&message)) {
    if (request->run_id == id()) saves_.follow(*request);
  }
}

void RunMachine::ask(ToCoordinator question, double now) {
  invariant(is_root(), "only a trial's rank 0 asks the coordinator");
  replies_.ask(now);
  send(std::move(question));
  tasks_.push_front(Task::await_reply);
}

bool RunMachine::take_reply(double now) {
  const ReportReply* reply = replies_.take(now);
  if (reply == nullptr) return false;
  verdict_ = reply->verdict;
  saves_.take_plan(*reply);
  return true;
}

void RunMachine::wind_down() {
  saves_.wind_down();
  replies_.wind_down();
}

void RunMachine::restart_clock(double now) {
  epochs_.restart_clock(now);
  saves_.restart_clock(now);
}

void RunMachine::enter_loop(bool has_state) {
  if (!begin_call()) return;
  // The code may catch the error of a checkpoint that does not fit, and is then not in the loop.
  if (has_own_loop()) queue(saves_.enter_loop(has_state));
  epochs_.enter_loop();
  tasks_ = {Task::synchronize};
}

void RunMachine::next_epoch() {
  if (!begin_call() || epochs_.phase() != Epochs::Phase::in_loop) return;
  close_iteration(Step::Kind::epoch_end, Break::together);
  tasks_.push_back(Task::begin_epoch);
}

void RunMachine::break_loop(Break how) {
  if (epochs_.phase() != Epochs::Phase::in_loop || !begin_call()) return;
  close_iteration(Step::Kind::loop_break, how);
  tasks_.push_back(Task::leave_loop);
}

void RunMachine::close_iteration(Step::Kind kind, Break how) {
  const int iteration = epochs_.end_iteration();
  if (iteration == 0) return;
  closing_step_ = {kind, static_cast<std::uint64_t>(iteration)};
  if (is_root()) tasks_.push_back(Task::report_missing_epoch);
  if (is_root() && kind == Step::Kind::loop_break) tasks_.push_back(Task::conclude);
  if (how == Break::together) tasks_.push_back(Task::synchronize);
  if (is_root()) tasks_.insert(tasks_.end(), {Task::await_write, Task::write_checkpoint});
}

void RunMachine::begin_epoch(double now) {
  if (verdict_ == Verdict::pause) return end(Outcome::paused);
  ends_trial(verdict_) ? epochs_.leave_loop() : epochs_.begin_iteration(now);
}

std::uint64_t RunMachine::epoch_seed() const {
  const int epoch = epochs_.phase() == Epochs::Phase::after_loop ? epochs_done() + 1 : iteration();
  return Random(assignment().seed).fork(epoch).fork(rank_).next() >> 33;
}

bool RunMachine::expects_copy(double now) const {
  return is_root() && iteration() > 0 && iteration() < max_epochs() &&
         saves_.expects_copy(now, epochs_.latest_seconds());
}

void RunMachine::checkpoint_saved(Checkpoint checkpoint, double seconds, double now) {
  checkpoint.epoch = epochs_.done();
  send(saves_.commit(std::move(checkpoint), seconds, now));
}

void RunMachine::report(const Metrics& metrics, const ReportOptions& options, double now) {
  // On a resume, the code before the loop has made its reports already, in the trial's first run.
  if (!begin_call() || saves_.awaits_loop()) return;
  saves_.check(options.saves);
  const Epochs::Kind kind = epochs_.kind_of(metrics, options.last, verdict_);
  reported_epoch_ = kind != Epochs::Kind::addition;
  const auto& checkpoint = options.saves.checkpoint;
  if (!is_root()) {
    if (!has_own_loop() || options.last) return;
    if (reported_epoch_) epochs_.follow(options.epoch.value_or(epochs_.done() + 1));
    tasks_.push_back(Task::await_root);
  } else if (kind == Epochs::Kind::excess) {
    cut_off();
  } else if (kind == Epochs::Kind::epoch) {
    report_epoch(metrics, options, now);
    if (has_own_loop() && options.saves.saves_on_request) tasks_.push_back(Task::save_on_request);
    if (has_own_loop()) tasks_.push_back(Task::obey_verdict);
  } else {
    if (auto news = epochs_.add(metrics, verdict_)) send(std::move(*news));
    if (!checkpoint) return;
    send(saves_.commit_between_reports({epochs_.done(), *checkpoint}, now));
    tasks_.push_back(Task::obey_verdict);
  }
}

void RunMachine::report_epoch(const Metrics& metrics, const ReportOptions& options, double now) {
  Report message{id(), epochs_.make_row(metrics, options.epoch, options.last, now)};
  saves_.complete(message, options.saves, now);
  message.awaits_reply = replies_.is_needed_for(message.report, now);
  message.awaits_reply ? ask(std::move(message), now) : send(std::move(message));
}

// The ranks of a trial have to leave at the same report, so each of them waits for its verdict.
int RunMachine::epochs_without_reply() const {
  if (config_.trial.ranks > 1 || !has_own_loop() || over()) return 0;
  const int before_last = max_epochs().value_or(std::numeric_limits<int>::max()) - 1;
  return std::max(std::min(replies_.known_until(), before_last) - epochs_.done(), 0);
}

void RunMachine::cut_off() {
  // A function can catch the end of its trial, but a command is killed before it can save.
  if (verdict_ == Verdict::complete && config_.trial.entry.kind == Entry::Kind::command)
    send(Warning{cut_off_text(config_.objective.metric, epochs_.done())});
  send_to_peers(ReportReply{id(), epochs_.done() + 1, Verdict::stop});
  end(Outcome::returned);
}

// For a loop of the trial's own. That of epochs() obeys in begin_epoch().
void RunMachine::obey_verdict(double now) {
  if (verdict_ == Verdict::proceed && saves_.completes_pause()) verdict_ = Verdict::pause;
  poll_checkpoint(now);
  if (reported_epoch_ || verdict_ == Verdict::pause)
    send_to_peers(ReportReply{id(), epochs_.done(), verdict_});
  if (verdict_ == Verdict::pause) end(Outcome::paused);
  // An Optuna objective learns of it from should_prune(), and is cut off only at its next report.
  const bool ends_itself = config_.objective.returned && config_.trial.ranks == 1;
  if (verdict_ == Verdict::stop && !ends_itself) end(Outcome::returned);
}

void RunMachine::poll_checkpoint(double now) {
  if (!is_root()) return;
  if (const auto request = saves_.update_request(now)) send_to_peers(*request);
}

bool RunMachine::root_has_left() const {
  const auto& word = replies_.latest();
  return !is_root() && has_own_loop() && word &&
         (word->verdict == Verdict::stop || word->verdict == Verdict::pause);
}

// Ranks that report as rank 0 does leave with it, at the same report.
bool RunMachine::follow_root() {
  const int root_epoch = replies_.latest() ? replies_.latest()->epoch : -1;
  if (!root_has_left()) return !reported_epoch_ || root_epoch >= epochs_.done();
  if (epochs_.done() >= root_epoch) end(Outcome::returned);
  return true;
}

void RunMachine::note(Params notes) {
  if (begin_call() && is_root()) send(Note{id(), std::move(notes)});
}

void RunMachine::end(Outcome outcome) {
  outcome_ = outcome;
  tasks_.clear();
  actions_.emplace_back(action::Unwind{});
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
  saves_.check_end_without_loop();
  if (!is_root()) return;
  if (has_own_loop()) tasks_.push_back(Task::release_peers);
  if (!epochs_.has_unsent()) return;
  if (epochs_.done() == 0) return report_epoch({}, {.last = true}, now);
  send(epochs_.add_unsent_to_latest_row());
}

void RunMachine::fail(Outcome outcome, std::string cause) {
  drop_call();
  if (over() || root_has_left()) return;
  outcome_ = outcome;
  announced_ = true;
  queue(saves_.await_write());  // The trial's next run goes on from that checkpoint.
  send(RunEnded{id(), *outcome_, std::move(cause)});
}

void RunMachine::finish(bool explained, std::string mismatch,
                        std::optional<std::vector<std::string>> unread) {
  drop_call();
  queue(saves_.await_write());
  if (!is_root() || failed() || (explained && !outcome_)) return;
  if (!outcome_) outcome_ = mismatch.empty() ? Outcome::returned : Outcome::failed;
  if (outcome_ != Outcome::returned) unread.reset();
  send(RunEnded{id(), *outcome_, outcome_ == Outcome::skipped ? skip_reason_ : std::move(mismatch),
                true, std::move(unread)});
}

}  // namespace hpsweep

#include "sweep/run/run_machine.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace hpsweep {

RunMachine::RunMachine(const Config& config, StartRun start, int rank, SilentPeers& silent,
                       double now)
    : config_(config),
      start_(std::move(start)),
      rank_(rank),
      epochs_(config, start_, now),
      saves_(config, start_, now),
      answers_(assignment().checkpoint.next_epoch) {
  const RunParts parts{config_, start_, agenda_, epochs_, saves_, answers_};
  if (rank == 0) {
    root_.emplace(parts, silent, now);
  } else {
    peer_.emplace(parts, rank);
  }
}

// Returns false, with an Unwind to come, if the run is over.
bool RunMachine::begin_call() {
  agenda_.clear();
  saves_.begin_call();
  if (over()) agenda_.add(action::Unwind{});
  return !over();
}

// No StartRun can come before this run is over, so all else is either for this run or late.
void RunMachine::receive(const ToWorker& message) {
  if (std::visit([](const auto& held) { return held.run_id; }, message) == id())
    role().receive(message);
}

std::optional<action::SendToPeers> RunMachine::news_for_peers(double now) {
  if (!root_) return std::nullopt;
  const auto request = is_command() ? root_->update_request(now) : root_->answer_peers(now);
  return request ? std::optional(action::SendToPeers{*request}) : std::nullopt;
}

void RunMachine::wind_down() {
  saves_.wind_down();
  await_replies();
}

void RunMachine::await_replies() {
  if (root_) root_->replies().await_all();
}

void RunMachine::trained_on_for(double seconds) {
  if (root_) root_->replies().excuse(seconds);
}

void RunMachine::restart_clock(double now) {
  epochs_.restart_clock(now);
  saves_.restart_clock(now);
}

void RunMachine::enter_loop(bool has_state, std::optional<int> count) {
  if (!begin_call()) return;
  // The code may catch the error of a checkpoint that does not fit, and is then not in the loop.
  if (has_own_loop()) agenda_.add(saves_.enter_loop(has_state));
  epochs_.enter_loop(count);
  agenda_.then([this](double /*now*/) { role().meet({}); });
}

void RunMachine::next_epoch() {
  if (!begin_call() || epochs_.phase() != Epochs::Phase::in_loop) return;
  close_iteration(Step::Kind::epoch_end);
  agenda_.then([this](double now) { begin_epoch(now); });
}

void RunMachine::break_loop() {
  const bool is_open = epochs_.phase() == Epochs::Phase::in_loop || iteration() > 0;
  if (!is_open || !begin_call()) return;
  close_iteration(Step::Kind::loop_break);
  agenda_.then([this](double /*now*/) { epochs_.leave_loop(); });
}

void RunMachine::close_iteration(Step::Kind kind) {
  const int epoch = epochs_.end_iteration();
  if (epoch == 0) return;
  const bool breaks = kind == Step::Kind::loop_break;
  agenda_.then([this, breaks](double now) {
    // An epoch without the metric still needs its row and its verdict.
    if (!epochs_.pass_has_row() && (!breaks || epochs_.has_unsent()))
      role().take_row(epochs_.make_row({}, {}, false, now), {}, now);
  });
  role().meet({kind, static_cast<std::uint64_t>(epoch)});
  agenda_.then([this](double /*now*/) {
    if (saves_.write_is_due(epochs_.done())) agenda_.add(saves_.await_write());
  });
  agenda_.then([this](double now) {
    if (saves_.write_is_due(epochs_.done())) saves_.restart_clock(now);
    agenda_.add(saves_.begin_write(epochs_.done(), role().verdict()));
  });
}

void RunMachine::begin_epoch(double now) {
  if (role().verdict() == Verdict::pause) return agenda_.end(Outcome::paused);
  epochs_.begin_iteration(role().verdict(), now);
}

std::uint64_t RunMachine::epoch_seed() const {
  const int epoch = epochs_.phase() == Epochs::Phase::after_loop ? epochs_.pass() + 1 : iteration();
  return Random(assignment().seed).fork(epoch).fork(rank_).next() >> 33;
}

bool RunMachine::expects_copy(double now) const {
  return iteration() > 0 && !epochs_.is_last_pass() &&
         saves_.expects_copy(now, epochs_.latest_seconds());
}

void RunMachine::checkpoint_saved(Checkpoint checkpoint, double seconds, double now) {
  checkpoint.epoch = epochs_.done();
  CheckpointSaved saved = saves_.commit(std::move(checkpoint), seconds, now);
  if (root_) agenda_.send(std::move(saved));
}

void RunMachine::checkpoint_adopted(Checkpoint checkpoint) {
  root_.value().checkpoint_adopted(std::move(checkpoint));
}

void RunMachine::report(const Metrics& metrics, const ReportOptions& options, double now) {
  // On a resume, the code before the loop has made its reports already, in the trial's first run.
  if (!begin_call() || saves_.awaits_loop()) return;
  saves_.check(options.saves);
  if (options.last) {
    check_metrics(metrics);
    return role().take_result(metrics, options.saves.may_save, now);
  }
  const Epochs::Kind kind = epochs_.kind_of(metrics, options.position, role().verdict(), now);
  if (kind == Epochs::Kind::excess) return role().take_excess();
  if (kind == Epochs::Kind::epoch)
    return role().take_row(epochs_.make_row(metrics, options.position, false, now), options.saves,
                           now);
  if (kind == Epochs::Kind::untrained) {
    if (auto note = epochs_.take_untrained(metrics, now); note && root_)
      agenda_.send(std::move(*note));
  } else if (auto news = epochs_.add(metrics, kind)) {
    if (const auto* amendment = std::get_if<Amend>(&*news)) {
      kind == Epochs::Kind::evaluation ? role().take_evaluation(amendment->metrics)
                                       : role().take_addition(amendment->metrics);
    } else if (root_) {
      agenda_.send(std::move(*news));
    }
  }
  if (options.saves.checkpoint) return role().take_save(*options.saves.checkpoint, now);
  if (peer_) peer_->leave_with_root();
}

// The ranks of a trial have to leave at the same report, so each of them waits for its verdict.
double RunMachine::progress_without_reply() const {
  if (assignment().ranks > 1 || !has_own_loop() || over()) return 0;
  return std::min(root_.value().replies().known_until(),
                  max_progress().value_or(std::numeric_limits<double>::max()));
}

int RunMachine::epochs_without_reply() const {
  const double until = progress_without_reply();
  if (until <= progress()) return 0;
  double first_awaited = max_epochs().value_or(std::numeric_limits<int>::max());
  if (config_.objective.progress.kind == Progress::Kind::epochs)
    first_awaited = std::min(first_awaited, std::ceil(until));
  return std::max(static_cast<int>(first_awaited) - 1 - epochs_.done(), 0);
}

void RunMachine::ask_should_checkpoint(double now) {
  if (begin_call() && has_own_loop()) role().ask(now);
}

// In the loop of epochs() the ranks meet only as an epoch ends, and then share the plan.
bool RunMachine::should_checkpoint() const {
  if (!has_own_loop()) return saves_.plan().next_epoch;
  return is_command() ? answers_.latest() : answers_.answer();
}

void RunMachine::note(Params notes) {
  if (begin_call() && root_) agenda_.send(Note{id(), std::move(notes)});
}

void RunMachine::skip(std::string reason, Outcome outcome) {
  if (!begin_call()) return;
  if (assignment().ranks == 1) {
    skip_reason_ = std::move(reason);
    return agenda_.end(outcome);
  }
  // The other ranks may wait for this one in a collective, so they have to be cancelled.
  fail(outcome, std::move(reason));
  agenda_.add(action::Unwind{});
}

void RunMachine::returned() {
  if (!begin_call()) return;
  saves_.check_end_without_loop();
  role().returned();
}

void RunMachine::all_returned() {
  if (begin_call() && root_) root_->all_returned();
}

void RunMachine::fail(Outcome outcome, std::string cause) {
  agenda_.clear();
  if (over() || root_has_left()) return;
  has_announced_ = true;
  agenda_.add(saves_.await_write());  // The trial's next run goes on from that checkpoint.
  agenda_.send(RunEnded{id(), outcome, std::move(cause)});
}

void RunMachine::finish(bool explained, std::string mismatch,
                        std::optional<std::vector<std::string>> unread) {
  agenda_.clear();
  agenda_.add(saves_.await_write());
  if (!root_ || failed() || (explained && !over())) return;
  const Outcome outcome =
      agenda_.outcome().value_or(mismatch.empty() ? Outcome::returned : Outcome::failed);
  if (outcome != Outcome::returned) unread.reset();
  agenda_.send(RunEnded{id(), outcome,
                        outcome == Outcome::skipped ? skip_reason_ : std::move(mismatch), true,
                        std::move(unread)});
}

SlotReleased RunMachine::release() { return {id(), root_.value().replies().take_waited_seconds()}; }

}  // namespace hpsweep

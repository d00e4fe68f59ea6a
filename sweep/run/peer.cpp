#include "sweep/run/peer.hpp"

#include <utility>

#include "core/base/value.hpp"

namespace hpsweep {

void Peer::tell(Metrics metrics, std::string checkpoint, bool is_evaluation) {
  if (run_.config.trial.combine == Combine::first) metrics.clear();
  run_.agenda.add(action::SendToRoot{{run_.start.run_id, rank_, calls_, std::move(metrics),
                                      std::move(checkpoint), is_evaluation}});
}

void Peer::receive(const ToWorker& message) {
  if (const auto* news = std::get_if<RootNews>(&message)) {
    if (root_.verdict == Verdict::stop && news->calls.rows > root_.calls.rows) is_cut_off_ = true;
    root_ = *news;
  }
  if (const auto* save = std::get_if<SaveRow>(&message)) row_to_save_ = save->row;
  if (const auto* request = std::get_if<CheckpointRequest>(&message))
    run_.answers.decide(request->through, request->save);
}

bool Peer::root_has_left() const {
  // An Optuna objective that is told to stop ends by itself, unless it reports again.
  const bool has_stopped =
      root_.verdict == Verdict::stop && (is_cut_off_ || !run_.config.objective.returned);
  return run_.epochs.is_own_loop() && (has_stopped || root_.verdict == Verdict::pause);
}

bool Peer::root_is_done() const { return root_.calls.has_returned || root_has_left(); }

// Ranks that report as rank 0 does leave with it, at the same report.
void Peer::leave_at(int row) {
  if (root_has_left() && row >= root_.calls.rows) run_.agenda.end(Outcome::returned);
}

void Peer::take_row(EpochReport row, const Saves::Offer& offer, double /*now*/) {
  ++calls_.rows;
  tell(std::move(row.metrics), offer.checkpoint.value_or(""));
  if (run_.epochs.is_own_loop()) await_verdict(calls_.rows, offer.saves_on_request);
}

void Peer::take_excess() { await_verdict(calls_.rows + 1, false); }

void Peer::await_verdict(int row, bool can_save) {
  // A command runs on in any case, and its output has to be read meanwhile.
  if (run_.config.trial.entry.kind != Entry::Kind::command) {
    run_.agenda.wait(action::Wait::For::root, [this, row](double /*now*/) {
      return row_to_save_ == row || root_.calls.rows >= row || root_is_done();
    });
  }
  run_.agenda.then([this, row, can_save](double /*now*/) {
    if (row_to_save_ == row) {
      save_row(can_save);
      return await_verdict(row, false);
    }
    if (root_.calls.rows == row) {
      verdict_ = root_.verdict;
      run_.answers.skip_to(root_.calls.asks);
    }
    leave_at(row);
  });
}

void Peer::save_row(bool can_save) {
  row_to_save_ = 0;
  if (can_save) run_.agenda.add(action::SaveUserCheckpoint{});
  run_.agenda.then([this](double /*now*/) {
    ++calls_.saves;
    tell({}, std::exchange(saved_path_, {}));
  });
}

void Peer::take_addition(const Metrics& metrics) {
  if (run_.config.trial.combine != Combine::first) tell(metrics);
}

void Peer::take_evaluation(const Metrics& metrics) {
  if (run_.config.trial.combine != Combine::first && !metrics.empty()) tell(metrics, {}, true);
}

// It waits to hear whether the run pauses, or it would go on into a collective that rank 0 has
// left. Rank 0 may save at another step, so the wait has an end.
void Peer::take_save(const std::string& path, double now) {
  ++calls_.saves;
  tell({}, path);
  if (run_.config.trial.entry.kind == Entry::Kind::command) return leave_with_root();
  const double until = now + run_.within_stall_timeout(20);
  const auto has_heard = [this, until](double later) {
    return root_.calls.saves >= calls_.saves || root_is_done() || later >= until;
  };
  run_.agenda.wait(action::Wait::For::root, has_heard, until);
  run_.agenda.then([this](double /*now*/) { leave_with_root(); });
}

void Peer::meet(const Step& step) {
  ++calls_.iterations;
  tell();
  run_.agenda.add(action::Synchronize{step});
  run_.agenda.wait(action::Wait::For::root,
                   [this](double /*now*/) { return root_.calls.iterations == calls_.iterations; });
  run_.agenda.then([this](double /*now*/) {
    calls_.rows = root_.calls.rows;
    verdict_ = root_.verdict;
    run_.epochs.follow(root_.epoch);
    run_.saves.take_plan({.checkpoint = root_.checkpoint});
  });
}

void Peer::ask(double /*now*/) {
  run_.answers.ask();
  calls_.asks = run_.answers.asked();
  tell();
  const auto is_answered = [this] { return run_.answers.decided() >= run_.answers.asked(); };
  run_.agenda.wait(action::Wait::For::root,
                   [this, is_answered](double /*now*/) { return is_answered() || root_is_done(); });
  run_.agenda.then([this, is_answered](double /*now*/) {
    if (is_answered()) return;
    // Rank 0 would take no part in a save.
    run_.answers.decide(run_.answers.asked(), false);
    if (root_has_left()) run_.agenda.end(Outcome::returned);
  });
}

void Peer::take_result(const Metrics& metrics, bool /*may_save*/, double /*now*/) {
  result_ = metrics;
}

void Peer::returned() {
  Metrics metrics = run_.epochs.take_unsent();
  if (!run_.epochs.is_row(result_, verdict_)) take_evaluation(std::exchange(metrics, {}));
  merge(metrics, result_);
  calls_.has_returned = true;
  tell(std::move(metrics));
}

}  // namespace hpsweep

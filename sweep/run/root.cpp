#include "sweep/run/root.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/text.hpp"
#include "core/base/value.hpp"

namespace hpsweep {
namespace {

using For = action::Wait::For;

Warning cut_off_warning(const std::string& metric, int epochs) {
  return {fmt::format(
      "the command reports {}more often than sweep.epochs allows, so it is cut off after {}, and "
      "what it would save later is lost; if it evaluates before training, make the pattern skip "
      "that line; if it has several processes, let one report; or else raise sweep.epochs",
      metric.empty() ? "" : metric + " ", count_of(epochs, "epoch"))};
}

Warning silent_peer_warning() {
  return {
      "a trial's rank 0 has waited in vain for the first report of its other ranks; in a loop of "
      "your own, call report on every rank, with trial.combine = \"first\" if only rank 0's values "
      "are real"};
}

Warning unequal_warning() {
  return {
      "a trial's ranks have reported unequally many epochs, so some means lack a rank; call report "
      "equally often on every rank"};
}

Warning overrun_warning(const std::string& metric, int epochs) {
  return {fmt::format(
      "a trial reports {}more often than its {}, and its last report is its score; if the first is "
      "of the untrained model, report a step and name that in sweep.progress; if the last is of a "
      "test set, give it another name",
      metric.empty() ? "" : metric + " ", count_of(epochs, "epoch"))};
}

}  // namespace

Root::Root(const RunParts& parts, SilentPeers& silent, double now)
    : run_(parts),
      peers_(parts.start.assignment.ranks, silent),
      rows_(parts.config, parts.start),
      gauge_(parts.config, parts.start.assignment),
      verdict_(parts.start.assignment.verdict),
      reported_at_(now),
      asked_at_(now) {}

void Root::receive(const ToWorker& message) {
  if (const auto* reply = std::get_if<ReportReply>(&message)) replies_.receive(*reply);
  const auto* news = std::get_if<PeerNews>(&message);
  if (news == nullptr) return;
  const bool is_row = news->calls.rows > peers_.receive(*news).rows;
  if (news->calls.has_returned) {
    results_[news->rank] = news->metrics;
  } else if (is_row) {
    rows_.take_row(news->rank, news->calls.rows, news->metrics);
  } else if (news->is_evaluation) {
    rows_.take_evaluation(news->rank, news->calls.rows, news->metrics);
  } else if (!news->metrics.empty()) {
    rows_.take_addition(news->rank, news->calls.rows, news->metrics);
  }
}

void Root::tell_peers(ToWorker message) {
  if (!is_alone()) run_.agenda.add(action::SendToPeers{std::move(message)});
}

void Root::tell_peers_verdict() {
  RootNews news{id(), calls_, run_.epochs.done(), verdict_, run_.saves.plan(), progress()};
  news.calls.asks = asks_at_row_;
  tell_peers(news);
}

void Root::ask_coordinator(ToCoordinator question, double now) {
  replies_.ask(now);
  run_.agenda.send(std::move(question));
  run_.agenda.wait(For::coordinator, [this](double /*now*/) { return replies_.has_come(); });
  run_.agenda.then([this](double later) {
    const ReportReply& reply = *replies_.take(later);
    verdict_ = reply.verdict;
    run_.saves.take_plan(reply);
  });
}

std::optional<CheckpointRequest> Root::decide_through(std::int64_t question, double now) {
  if (question <= run_.answers.decided()) return std::nullopt;
  run_.answers.decide(question, run_.saves.is_requested(now));
  return CheckpointRequest{id(), question, run_.answers.latest()};
}

std::optional<CheckpointRequest> Root::answer_peers(double now) {
  return decide_through(peers_.most_asks(), now);
}

std::optional<CheckpointRequest> Root::update_request(double now) {
  if (run_.saves.is_requested(now) == run_.answers.latest()) return std::nullopt;
  return decide_through(run_.answers.decided() + 1, now);
}

void Root::ask(double now) {
  asked_at_ = now;
  if (own_.held_is_passed()) commit_held(false);
  run_.agenda.then([this](double later) {
    run_.answers.ask();
    calls_.asks = run_.answers.asked();
    if (const auto answer = decide_through(calls_.asks, later)) tell_peers(*answer);
  });
}

// `owe` says whether a peer is still awaited, given whether there is patience left.
void Root::await_peers(const std::function<bool(bool)>& owe, const FirstReport& first, double now) {
  const auto wait = [this, owe, now](double seconds) {
    const double until = now + run_.within_stall_timeout(seconds);
    run_.agenda.wait(For::peers, [owe, until](double later) { return !owe(later < until); }, until);
  };
  wait(patience_seconds(first));
  // A peer that looks out for should_checkpoint has a part of the checkpoint to write, most likely.
  run_.agenda.then([=, this, writing = now - asked_at_](double /*now*/) {
    if (first.has_checkpoint && !first.is_command && peers_.most_asks() > 0)
      wait(std::clamp(2 * writing, 20.0, 600.0));
  });
}

FirstReport Root::first_report(bool has_checkpoint, double now) {
  return {.is_command = is_command(),
          .has_checkpoint = has_checkpoint,
          .needs_metrics = run_.config.trial.combine != Combine::first,
          .time_is_short = run_.saves.is_winding_down(),
          .has_waited_in_vain = has_waited_in_vain_,
          .worked_seconds = now - std::exchange(reported_at_, now)};
}

void Root::hold(EpochReport row) {
  rows_.hold(std::move(row));
  calls_.rows = rows_.count();
}

void Root::take_row(EpochReport row, const Saves::Offer& offer, double now) {
  const bool is_measurable = gauge_.can_measure(row.metrics);
  hold(std::move(row));
  if (!run_.epochs.is_own_loop()) {
    // Any rank may report until the loop's body ends, and so may the progress come.
    if (is_alone() && is_measurable) send_held_rows(offer);
    return;
  }
  const auto limit = run_.epochs.limit();
  const Entry::Kind kind = run_.config.trial.entry.kind;
  if (verdict_ == Verdict::complete && limit && progress() == *limit &&
      run_.config.objective.progress.kind == Progress::Kind::epochs &&
      (kind == Entry::Kind::command || kind == Entry::Kind::plugin))
    run_.agenda.send(overrun_warning(run_.config.objective.metric, *limit));
  if (!is_alone()) await_row(offer, now);
  run_.agenda.then([this, path = offer.checkpoint](double /*now*/) {
    commit_held(path.has_value());
    if (!path) return;
    is_command() || !peers_.owe_row(calls_, true) ? own_.adopt(*path, calls_)
                                                  : own_.hold(*path, calls_);
  });
  send_held_rows(
      {.may_save = offer.may_save || offer.checkpoint, .saves_on_request = offer.saves_on_request});
  if (offer.saves_on_request) run_.agenda.then([this](double later) { save_on_request(later); });
  run_.agenda.then([this](double later) { obey_verdict(true, later); });
}

void Root::await_row(const Saves::Offer& offer, double now) {
  const FirstReport first = first_report(offer.checkpoint.has_value(), now);
  // Code that saves on request does so on all ranks together, so all of them report.
  const bool all_report = offer.saves_on_request;
  await_peers(
      [=, this](bool is_patient) { return peers_.owe_row(calls_, is_patient || all_report); },
      first, now);
  run_.agenda.then([this, first](double /*now*/) {
    // A script that prints on rank 0 alone is as it should be.
    if (patience_seconds(first) > 0 && peers_.owe_row(calls_, true)) {
      has_waited_in_vain_ = true;
      if (!first.is_command) run_.agenda.send(silent_peer_warning());
    }
    peers_.note_silent(calls_);
    run_.answers.skip_to(peers_.most_asks(calls_.rows));
    calls_.asks = asks_at_row_ = run_.answers.asked();
  });
}

// For the epochs that only other ranks have reported, such as a pipeline's last stage.
void Root::hold_peers_rows(double now) {
  for (const int rows = peers_.most_rows(); calls_.rows < rows;)
    hold(run_.epochs.make_row({}, {}, false, now));
}

void Root::send_news() {
  for (ToCoordinator& news : rows_.take_news()) run_.agenda.send(std::move(news));
}

// An epoch is saved only once the journal has it. Code that saves before its report also has to
// hear that the next epoch is the last.
bool Root::may_hear_of_checkpoint(const Report& report, double now) const {
  return report.report.can_checkpoint &&
         (report.checkpoint || run_.saves.interval_has_passed(now) ||
          (!report.saves_on_request && (gauge_.next_may_be_last(run_.epochs.limit()) ||
                                        !replies_.assure_epochs(2, report.report, now))));
}

void Root::send_held_rows(const Saves::Offer& offer) {
  run_.agenda.then([this, offer](double now) {
    if (rows_.released() == rows_.count()) return;
    Report message{id(), rows_.release()};
    gauge_.measure(message.report, !run_.epochs.is_own_loop() && !run_.epochs.limit());
    message.checkpoint = own_.take_adopted(message.report.epoch);
    send_news();
    rows_.forget_before(peers_.fewest_rows(rows_.released()));
    run_.saves.complete(message, offer, now);
    message.waited_seconds = replies_.take_waited_seconds();
    message.awaits_reply =
        replies_.is_needed_for(message.report, now) &&
        (may_hear_of_checkpoint(message, now) || !replies_.is_worth_skipping(message.report, now));
    message.awaits_reply ? ask_coordinator(std::move(message), now)
                         : run_.agenda.send(std::move(message));
    if (rows_.released() < rows_.count()) send_held_rows(offer);
  });
}

void Root::take_addition(const Metrics& metrics) {
  rows_.take_addition(0, calls_.rows, metrics);
  // The peers may add the same metrics, so the means wait until the ranks next meet.
  if (is_alone()) send_news();
}

void Root::take_evaluation(const Metrics& metrics) {
  rows_.take_evaluation(0, calls_.rows, metrics);
  if (is_alone()) send_news();
}

void Root::end_as_stopped() {
  run_.agenda.end(run_.config.objective.returned ? Outcome::pruned : Outcome::returned);
}

void Root::take_excess() {
  // A function can catch the end of its trial, but a command is killed before it can save.
  if (verdict_ == Verdict::complete && is_command())
    run_.agenda.send(cut_off_warning(run_.config.objective.metric, run_.epochs.done()));
  send_news();
  ++calls_.rows;
  verdict_ = Verdict::stop;
  tell_peers_verdict();
  end_as_stopped();
}

// A pause that has waited for it comes now, unless the code has a newer checkpoint to pause with.
void Root::commit_held(bool has_newer) {
  if (!own_.commit_held()) return;
  run_.agenda.then([this, has_newer](double now) {
    if (!has_newer) obey_verdict(false, now);
    run_.saves.begin_call();
  });
}

void Root::take_save(const std::string& path, double now) {
  ++calls_.saves;
  // Ranks that go by their own clocks may save at different steps, so this wait always has an end.
  await_peers([this](bool is_patient) { return is_patient && peers_.owe_save(calls_); },
              first_report(true, now), now);
  run_.agenda.then([this, path](double /*now*/) {
    // A command does not wait at its report, and may exit right after it.
    const bool is_whole = is_command() || !peers_.owe_save(calls_);
    commit_held(true);
    if (!is_whole) {
      own_.hold(path, calls_);
      return tell_peers_verdict();
    }
    send_news();
    own_.commit_between_reports(path, calls_);
    run_.agenda.then([this](double later) { obey_verdict(true, later); });
  });
}

void Root::save_on_request(double now) {
  if (!run_.saves.asks_code_to_save()) return;
  ++calls_.saves;
  tell_peers(SaveRow{id(), calls_.rows});
  run_.agenda.add(action::SaveUserCheckpoint{});
  run_.agenda.wait(For::peers,
                   [this](double /*now*/) { return !peers_.owe_requested_save(calls_); });
  run_.agenda.then(
      [this, now](double /*later*/) { own_.commit_on_request(saved_path_, calls_, now); });
}

// For a loop of the trial's own. That of epochs() obeys as the next epoch begins.
void Root::obey_verdict(bool peers_wait, double now) {
  if (verdict_ == Verdict::proceed && run_.saves.completes_pause()) verdict_ = Verdict::pause;
  if (is_command()) {
    if (const auto request = update_request(now)) tell_peers(*request);
  }
  if (peers_wait || verdict_ == Verdict::pause) tell_peers_verdict();
  if (verdict_ == Verdict::pause) run_.agenda.end(Outcome::paused);
  // An Optuna objective learns of it from should_prune(), and is cut off only at its next report.
  if (verdict_ == Verdict::stop && !run_.config.objective.returned) end_as_stopped();
}

void Root::meet(const Step& step) {
  const bool ends = step.kind == Step::Kind::loop_break ||
                    (step.kind == Step::Kind::epoch_end && run_.epochs.is_last_pass());
  // The ranks meet first, since a peer that is out of step would send no news.
  run_.agenda.add(action::Synchronize{step});
  run_.agenda.wait(For::peers,
                   [this](double /*now*/) { return !peers_.owe_meeting(calls_.iterations + 1); });
  run_.agenda.then([this](double now) {
    hold_peers_rows(now);
    send_held_rows({});
  });
  run_.agenda.then([this, ends](double now) {
    if (ends && !ends_trial(verdict_)) ask_coordinator(Conclude{id(), run_.saves.has_state()}, now);
  });
  run_.agenda.then([this](double /*now*/) {
    send_news();
    ++calls_.iterations;
    peers_.level(calls_.rows);
    tell_peers_verdict();
  });
}

void Root::take_result(const Metrics& metrics, bool may_save, double now) {
  results_[0] = metrics;
  result_may_save_ = may_save;
  if (is_alone()) send_results(now);
}

void Root::returned() {
  // A peer that reports once more than rank 0 did must not wait for a verdict.
  calls_.has_returned = true;
  if (run_.epochs.is_own_loop()) tell_peers_verdict();
}

void Root::all_returned() {
  run_.agenda.wait(For::peers, [this](double /*now*/) { return peers_.have_returned(); });
  run_.agenda.then([this](double now) {
    if (calls_.rows == 0 && !ends_trial(verdict_)) hold_peers_rows(now);
    for (int rank = 1; rank < run_.start.assignment.ranks; ++rank) {
      const int rows = peers_.calls_of(rank).rows;
      if (rows == calls_.rows) rows_.catch_up(rank);
      if (rows != calls_.rows && rows > 0 && !is_command()) run_.agenda.send(unequal_warning());
    }
    peers_.note_silent(calls_);
    commit_held(true);
    send_held_rows({});
  });
  run_.agenda.then([this](double now) { send_results(now); });
}

void Root::send_results(double now) {
  std::map<int, Metrics> results = std::exchange(results_, {});
  Metrics unsent = run_.epochs.take_unsent();
  const Metrics means = rows_.mean_of(results);
  if (means.empty() && unsent.empty()) return send_news();
  if (run_.epochs.is_row(means, verdict_)) {
    merge(unsent, results[0]);
    results.erase(0);
    hold(run_.epochs.make_row(unsent, {}, true, now));
    for (const auto& [rank, metrics] : results) rows_.take_result(rank, metrics);
    return send_held_rows({.may_save = result_may_save_});
  }
  const Objective& objective = run_.config.objective;
  const bool has_score = find_named(means, objective.metric) != nullptr;
  // Where the last row's value is the score, a result can simply complete that row.
  const bool overrides = has_score && !objective.returned &&
                         (rows_.has_score() || objective.best_epoch || objective.averages());
  rows_.take_evaluation(0, calls_.rows, unsent);
  for (const auto& [rank, metrics] : overrides ? std::map<int, Metrics>() : results) {
    has_score ? rows_.take_addition(rank, calls_.rows, metrics)
              : rows_.take_evaluation(rank, calls_.rows, metrics);
  }
  send_news();
  if (overrides) run_.agenda.send(Result{id(), means});
}

}  // namespace hpsweep

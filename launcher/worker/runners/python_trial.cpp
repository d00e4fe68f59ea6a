#include "launcher/worker/runners/python_trial.hpp"

#include <algorithm>
#include <string_view>
#include <system_error>

#include "core/base/backoff.hpp"
#include "core/base/text.hpp"
#include "launcher/store/trial_files.hpp"
#include "launcher/worker/runners/child_failure.hpp"

namespace hpsweep {
namespace {

Place place_named(std::string_view name) {
  if (name == "before_training") return Place::before_training;
  if (name == "in_own_length") return Place::in_own_length;
  return name == "after_training" ? Place::after_training : Place::unknown;
}

}  // namespace

void PythonTrial::check_cancelled() {
  // A rank that does not report is by now in a collective that rank 0 will never join.
  constexpr double seconds_to_follow = 1;
  const double now = steady_seconds();
  if (run_.root_has_left() && !due_by_) due_by_ = now + seconds_to_follow;
  if (run_.cancelled() || (due_by_ && now > *due_by_)) throw TrialOver();
}

client::FromClient PythonTrial::receive() {
  client::FromClient message = python_.receive(idle_);
  ++run_.context().activity.heartbeats;
  if (const auto* failed = std::get_if<client::Failed>(&message)) {
    const std::error_code error(failed->error_number, std::generic_category());
    if (means_full_disk(error)) {
      run_.fail(Outcome::out_of_space, failed->cause);
      throw TrialOver();
    }
    blame_child(run_, python_.child(), failed->cause);
  }
  // A warning may also come in the middle of a save.
  if (const auto* warning = std::get_if<client::Warn>(&message))
    run_.warn(first_line(warning->text, 500));
  check_cancelled();
  return message;
}

// To wake for each of a thousand reports a second would slow the trial on a core that the two
// share. The nap is a small share of the time since the last answer, as it may delay the next one.
void PythonTrial::let_reports_gather() {
  if (!python_.has_whole_line())
    sleep_seconds(std::min(0.002, (steady_seconds() - answered_at_) / 50));
}

// Returns false if the run is over, and the function has to be unwound.
bool PythonTrial::attempt(const std::function<void()>& call) {
  try {
    if (!over_) call();
  } catch (const TrialOver&) {
    if (run_.failed() || run_.context().comm().out_of_step()) throw;
    over_ = true;
    due_by_ = steady_seconds() + run_.context().config.trial.entry.stop_grace;
  }
  return !over_;
}

// The function is unwound by an exception, so that its `finally` blocks run.
template <class Request>
void PythonTrial::answer(const Request& request) {
  if (!attempt([&] { python_.send(on(request), idle_); })) python_.send(client::Over{}, idle_);
  answered_at_ = steady_seconds();
}

void PythonTrial::serve(const client::Begin& begin) {
  python_.send(begin, idle_);
  const auto take = [this]<class Message>(const Message& message) {
    if constexpr (std::same_as<Message, client::Report>) {
      if (message.awaits_answer) return answer(message);
      attempt([&] { on(message); });
      let_reports_gather();
    } else if constexpr (std::same_as<Message, client::StateSize>) {
      run_.note_state_size({message.bytes, message.shard_bytes});
    } else if constexpr (std::same_as<Message, client::Abandon>) {
      abandon_loop();
    } else if constexpr (std::same_as<Message, client::Ask>) {
      run_.asked(message.name, message.value, message.range);
    } else if constexpr (std::same_as<Message, client::SetAttribute>) {
      run_.store_attribute(message.scope, message.key, message.json);
    } else if constexpr (std::same_as<Message, client::StopStudy>) {
      message.spoils_results ? run_.halt_sweep(message.error) : run_.curtail(message.error);
    } else if constexpr (requires { this->on(message); }) {
      answer(message);
    }
  };
  for (client::FromClient received; !std::holds_alternative<client::Done>(received = receive());)
    std::visit(take, received);
}

fs::path PythonTrial::save_own_checkpoint() {
  python_.send(client::SaveOwn{}, idle_);
  client::FromClient received;
  while (!std::holds_alternative<client::Served>(received = receive())) continue;
  const auto& served = std::get<client::Served>(received);
  run_.note_needs_same_ranks(served.needs_same_ranks);
  return served.checkpoint.text;
}

client::ReportAnswer PythonTrial::on(const client::Report& report) {
  constexpr double seconds_between_answers = 0.1;  // So that a stop by the user gets through.
  TrialRun::ReportOptions options{.position = {.trained = report.trained,
                                               .steps = report.steps,
                                               .place = place_named(report.place),
                                               .asks_verdict = report.asks_verdict},
                                  .may_save = report.may_save};
  if (report.checkpoint) options.checkpoint = report.checkpoint->text;
  if (report.saves_on_request)
    options.save_user_checkpoint = [this] { return save_own_checkpoint(); };
  run_.note_needs_same_ranks(report.needs_same_ranks);
  run_.report(report.metrics, options);
  // In a loop of their own, the other ranks learn only from an answer that rank 0 has paused.
  const bool follows_root = !run_.is_root() && loop_ != Loop::running;
  client::ReportAnswer answer{.is_stopped = run_.told_to_stop(),
                              .is_complete = run_.is_complete(),
                              .progress = run_.progress(),
                              .seconds = follows_root ? 0 : seconds_between_answers,
                              .epochs = run_.epochs_without_reply(),
                              .until_progress = run_.progress_without_reply()};
  if (run_.context().config.objective.progress.kind == Progress::Kind::seconds) {
    // The client's clock starts later than the row's, by the time that this answer takes.
    answer.seconds = std::min(answer.seconds, (answer.until_progress - answer.progress) / 2);
  }
  return answer;
}

client::Entered PythonTrial::on(const client::Enter& enter) {
  run_.enter_loop(
      enter.has_state ? &state_ : nullptr,
      [this](CheckpointReader& reader) { state_.load(reader); }, enter.count);
  loop_ = Loop::running;
  return {run_.max_epochs()};
}

client::Epoch PythonTrial::on(const client::Next& /*next*/) {
  const int epoch = run_.next_epoch();
  if (epoch == 0) loop_ = Loop::left;
  return {epoch, static_cast<std::int64_t>(run_.epoch_seed()), run_.progress()};
}

client::CheckpointAnswer PythonTrial::on(const client::ShouldCheckpoint& /*request*/) {
  return {run_.should_checkpoint()};
}

client::CheckpointAnswer PythonTrial::on(const client::MustCheckpoint& /*request*/) {
  return {run_.must_checkpoint()};
}

client::Ok PythonTrial::on(const client::Note& note) {
  run_.note(note.notes);
  return {};
}

client::Ok PythonTrial::on(const client::Skip& skip) {
  run_.skip(skip.reason);
  return {};
}

// If the function then returns, it has ended its training as by a break.
void PythonTrial::abandon_loop() {
  if (loop_ != Loop::running) return;
  loop_ = Loop::abandoned;
  run_.abandon_loop();
}

void PythonTrial::leave_loop() {
  if (!loop_is_open()) return;
  loop_ = Loop::left;
  run_.break_loop();
}

client::Ok PythonTrial::on(const client::Leave& leave) {
  end_if_terminated(leave.sigterm.reached_the_trial);
  leave_loop();
  return {};
}

client::Ok PythonTrial::on(const client::Prune& prune) {
  end_if_terminated(prune.sigterm.reached_the_trial);
  run_.skip("", Outcome::pruned);
  return {};
}

client::Ok PythonTrial::on(const client::Returned& returned) {
  end_if_cut_short(returned);
  leave_loop();
  if (returned.metrics)
    run_.report(*returned.metrics, {.last = true, .may_save = returned.may_save});
  return {};
}

// By SIGTERM, through the trial's own handler or through the end of a program that it ran.
void PythonTrial::end_if_cut_short(const client::Returned& returned) {
  const bool is_in_loop = loop_is_open();
  if (loop_ == Loop::left || !(run_.is_root() || is_in_loop)) return;
  const bool lacks_score =
      run_.epochs_done() == 0 && !run_.context().config.objective.metric.empty();
  const bool has_length = run_.max_epochs() || run_.max_progress();
  const bool is_early =
      !returned.has_result && !is_in_loop && (has_length ? !has_reached_length() : lacks_score);
  const client::Sigterm& sigterm = returned.sigterm;
  end_if_terminated(is_early || returned.exited ? sigterm.has_come : sigterm.reached_the_trial);
  // The job's processes are signalled one after another, and a child may be the first.
  if (is_early && sigterm.child_has_ended) pause_if_rank_signalled(run_);
}

bool PythonTrial::has_reached_length() const {
  const Progress& progress = run_.context().config.objective.progress;
  const auto most_epochs = run_.max_epochs();
  return run_.is_complete() || (most_epochs && progress.kind == Progress::Kind::epochs &&
                                run_.progress() >= *most_epochs);
}

// Code that has stopped training because of SIGTERM is complete only by chance.
void PythonTrial::end_if_terminated(bool by_sigterm) {
  if (!by_sigterm || has_reached_length()) return;
  run_.heartbeat();
  pause_if_rank_signalled(run_);
  fail("the function ended early, after a SIGTERM that only Python was sent");
}

}  // namespace hpsweep

#pragma once

#include <functional>
#include <optional>

#include "launcher/store/trial_list.hpp"
#include "launcher/worker/children/interpreter.hpp"
#include "launcher/worker/run/trial_run.hpp"
#include "launcher/worker/runners/python_state.hpp"

namespace hpsweep {

// One call of the trial's function: it answers the client's requests from a TrialRun.
class PythonTrial {
 public:
  PythonTrial(TrialRun& run, Interpreter& python, JournalFollower& journal)
      : run_(run), python_(python), journal_(journal) {}

  // Until the function has returned. Throws if the trial failed or was cut off.
  void serve(const client::Begin& begin);

 private:
  enum class Loop { not_entered, running, abandoned, left };

  void check_cancelled();
  client::FromClient receive();
  void let_reports_gather();
  bool attempt(const std::function<void()>& call);
  template <class Request>
  void answer(const Request& request);

  client::ReportAnswer on(const client::Report& report);
  client::Entered on(const client::Enter& enter);
  client::Epoch on(const client::Next& next);
  client::CheckpointAnswer on(const client::ShouldCheckpoint& request);
  client::CheckpointAnswer on(const client::MustCheckpoint& request);
  client::Listed on(const client::ListTrials& request) {
    return {journal_.trials_since(request.revision)};
  }
  client::Ok on(const client::Note& note);
  client::Ok on(const client::Skip& skip);
  client::Ok on(const client::Leave& leave);
  client::Ok on(const client::Prune& prune);
  client::Ok on(const client::Returned& returned);

  fs::path save_own_checkpoint();
  [[nodiscard]] bool loop_is_open() const {
    return loop_ == Loop::running || loop_ == Loop::abandoned;
  }
  void abandon_loop();
  void leave_loop();
  void end_if_cut_short(const client::Returned& returned);
  [[nodiscard]] bool has_reached_length() const;
  void end_if_terminated(bool by_sigterm);

  TrialRun& run_;
  Interpreter& python_;
  JournalFollower& journal_;
  Interpreter::Idle idle_ = [this] { check_cancelled(); };
  PythonState state_{python_, [this] { return receive(); }, idle_};

  Loop loop_ = Loop::not_entered;
  bool over_ = false;
  double answered_at_ = 0;
  std::optional<double> due_by_;  // When a function that is unwinding must have returned.
};

}  // namespace hpsweep

#pragma once

#include <functional>

#include "sweep/control/advice.hpp"
#include "sweep/control/job_state.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Runs a sweep for as long as this job leads it, with no MPI, clock, file or thread: events go in,
// and effects come out. It gives the study's trials to the slots of every job, answers reports, and
// keeps every time limit.
class Coordinator {
 public:
  // The study has replayed the journal.
  explicit Coordinator(Study& study);

  // After the effects with `exit`, it only has late checkpoints deleted.
  Effects handle(const Event& event, Time now);

  // When each running trial last showed a sign of life, in Unix seconds.
  [[nodiscard]] std::map<TrialId, double> heartbeats() const;
  // How long that job's file may go unread. It is short only while a rank may soon wait for an
  // answer.
  [[nodiscard]] double read_interval(const std::string& job) const;

 private:
  void on(const event::Launch& launch);
  void on(const event::SlotsOffered& event);
  void on(const event::Message& event);
  void on(const event::Relayed& event);
  void on(const event::Crashed& event);
  void on(const event::Tick& tick);
  void on(const event::StopRequested& request);
  void on(const event::AddRequested& request) { study_.add(request.added); }
  void on(const event::Fatal& fatal);

  void take(JobState& job, int rank, const ToCoordinator& message);
  // Messages about the slot's run.
  void on(Slot& slot, const Report& message);
  void on(Slot& slot, const Amend& message);
  void on(Slot& slot, const Note& message);
  void on(Slot& /*slot*/, const Ask& message) { study_.asked(message.asked); }
  void on(Slot& slot, const EarlyMetrics& message);
  void on(Slot& slot, const CodeEdited& message);
  void on(Slot& slot, const Conclude& message);
  void on(Slot& slot, const CheckpointSaved& message);
  void on(Slot& slot, const RunEnded& message);
  // Other messages.
  void on(JobState& job, int rank, const SlotReleased& message);
  void on(JobState& job, int rank, const RankBroken& message);
  void on(JobState& job, int rank, const Heartbeat& message) const;
  void on(JobState& job, int rank, const GpuSampled& message);
  void on(JobState& job, int rank, const Signalled& message);
  void on(JobState& job, int rank, const Suggested& message);
  void on(JobState& job, int rank, const SearchFailed& message);
  void on(JobState& /*job*/, int /*rank*/, const Warning& message) { warn_once(message.text); }
  void on(JobState& /*job*/, int /*rank*/, const Output& /*message*/) {}
  void on(JobState& /*job*/, int /*rank*/, const ShutdownAck& /*message*/) {}

  void dispatch(bool to_every_slot);
  void start_run(Slot& slot, Assignment assignment);
  void begin_run(Slot& slot, Run run);
  void answer(Slot& slot, const ReportReply& reply);
  [[nodiscard]] int suggestions_ahead() const;
  bool delays_pause(Slot& slot, const Report& message, TimeLeft left);
  [[noreturn]] void refuse_scheduler(TrialId trial) const;
  void fail_trial(TrialId trial, const std::string& cause, bool keep_checkpoint = false);
  void skip_trial(TrialId trial, const std::string& reason);
  void tell_of_failure(TrialId trial, const std::string& cause);
  // The study has been told. A slot that is not released after `seconds` is stuck.
  void end_run(Slot& slot, bool cancel, std::optional<double> seconds = {});
  void await_release(Slot& slot, bool cancel, std::optional<double> seconds);
  void close_slot(Slot& slot);

  void check_job(JobState& job);
  void check_timeouts(Slot& slot);
  void lose_ranks(JobState& job, const std::vector<int>& ranks);
  void wind_down(JobState& job, Closing closing);
  void stop_sweep(std::string error);
  [[nodiscard]] TimeLeft time_left(const JobState& job, double epoch_seconds) const;

  JobState& admit(const Offer& offer);
  void adopt(Slot& slot, const HeldRun& held);
  void take(JobState& job, const Batch& batch);
  void serve(JobState& job, const std::function<void()>& step);
  void forget_runs(const std::string& name);
  void lose_job(const std::string& name, const std::string& why);

  void dismiss_jobs();
  [[nodiscard]] bool will_train(const JobState& job) const;
  [[nodiscard]] bool gives_up() const;
  std::optional<Closing> reason_to_leave(JobState& job);
  std::optional<Closing> reason_to_leave_others(JobState& job);
  [[nodiscard]] bool trials_may_be_orphaned() const;
  [[nodiscard]] bool others_may_leave_work(const JobState& job) const;
  void leave(JobState& job, Closing closing);

  void notify(Notice::Kind kind, std::string text, TrialId trial = -1);
  void warn_once(const std::string& text);
  void give_advice(bool at_end);
  void give_advice(JobState& job, bool at_end);
  Orders& orders(const JobState& job) {
    return &job == own_job_ ? effects_ : effects_.to_jobs[job.name];
  }
  [[nodiscard]] Slot* find_slot(int number);
  [[nodiscard]] std::string name_of(const Slot& slot) const;

  Study& study_;
  const Config& config_;
  const History& history_;
  Advice advice_{config_, history_};

  Time now_;
  Effects effects_;  // Of the current event.

  std::list<JobState> jobs_;  // The leading job is the last.
  JobState* own_job_ = nullptr;
  // Jobs of the journal that have yet to offer their slots to this leader, and their trials.
  std::set<std::string> awaited_;
  std::set<TrialId> unannounced_;
  double led_since_ = 0;

  int training_ = 0;
  RunId last_run_id_ = 0;

  // Summed since this job took the lead.
  double epoch_seconds_ = 0, epochs_ = 0, run_seconds_ = 0, runs_ended_ = 0;
  double reported_at_ = 0, suggestion_seconds_ = 0;
  std::set<std::string> warnings_given_;

  bool own_config_differs_ = false;  // From that of the launch, in what belongs to a job.
  bool closed_ = false;
};

}  // namespace hpsweep

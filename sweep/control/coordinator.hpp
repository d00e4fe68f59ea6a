#pragma once

#include <list>

#include "sweep/control/advice.hpp"
#include "sweep/control/deadline.hpp"
#include "sweep/control/gpu_watch.hpp"
#include "sweep/control/slot.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Runs one launch of a sweep, with no MPI, clock, file or thread: events go in, and effects come
// out. It gives the study's trials to slots, answers reports, and keeps every time limit.
class Coordinator {
 public:
  // The study has replayed the journal.
  explicit Coordinator(Study& study);

  // After the effects with `exit`, it only has late checkpoints deleted.
  Effects handle(const Event& event, Time now);

  [[nodiscard]] const Usage& usage() const { return usage_; }
  // When each running trial last showed a sign of life, in Unix seconds.
  [[nodiscard]] std::map<TrialId, double> heartbeats() const;

 private:
  void on(const event::Launch& launch);
  void on(const event::SlotsOffered& offer);
  void on(const event::Message& event);
  void on(const event::Tick& tick);
  void on(const event::StopRequested& request);
  void on(const event::AddRequested& request) { study_.add(request.added); }
  void on(const event::Fatal& failure);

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
  void on(int rank, const SlotReleased& message);
  void on(int rank, const RankBroken& message);
  void on(int rank, const Heartbeat& message);
  void on(int rank, const GpuSampled& message);
  void on(int rank, const Warning& message);
  void on(int rank, const Signalled& message);
  void on(int rank, const Suggested& message);
  void on(int rank, const SearchFailed& message);
  void on(int /*rank*/, const Output& /*message*/) {}
  void on(int /*rank*/, const ShutdownAck& /*message*/) {}

  void dispatch(bool to_every_slot);
  void start_run(Slot& slot, Assignment assignment);
  [[nodiscard]] int suggestions_ahead() const;
  bool delays_pause(Run& run, const Report& message, TimeLeft left);
  [[noreturn]] void refuse_scheduler(TrialId trial) const;
  void fail_trial(TrialId trial, const std::string& cause, bool keep_checkpoint = false);
  void skip_trial(TrialId trial, const std::string& reason);
  void tell_of_failure(TrialId trial, const std::string& cause);
  // The study has been told. A slot that is not released after `seconds` is stuck.
  void end_run(Slot& slot, bool cancel, std::optional<double> seconds = {});
  void make_idle(Slot& slot);
  void close_slot(Slot& slot);

  void check_timeouts(Slot& slot);
  void lose_ranks(const std::vector<int>& ranks);
  void wind_down(Closing closing);
  [[nodiscard]] TimeLeft time_left(double epoch_seconds) const;
  [[nodiscard]] bool slot_will_take_work() const;
  std::optional<Closing> reason_to_close();
  void close(Closing closing);

  void notify(Notice::Kind kind, std::string text, TrialId trial = -1);
  void give_advice(bool at_end);
  [[nodiscard]] int index_of(const Slot& slot) const { return slot_of_rank_[slot.ranks.front()]; }
  [[nodiscard]] std::string name_of(const Slot& slot) const;

  Study& study_;
  const Config& config_;
  const History& history_;
  Watchdog watchdog_;
  Advice advice_;
  GpuWatch gpu_watch_{config_, history_};
  Deadline deadline_{std::nullopt, 0};

  Time now_;
  Effects effects_;  // Of the current event.

  std::vector<Slot> slots_;
  std::vector<int> slot_of_rank_;  // -1 for an idle rank.
  std::list<int> idle_;            // The longest idle first.
  int training_ = 0;
  RunId last_run_id_ = 0;
  std::set<TrialId> reruns_;  // That have yet to start.

  Usage usage_;
  double epoch_seconds_ = 0, epochs_ = 0;  // Summed over this launch.
  double reported_at_ = 0, suggestion_seconds_ = 0;
  std::set<std::string> warnings_given_;

  bool out_of_time_ = false, closed_ = false;
  std::optional<Closing> winding_down_;
};

}  // namespace hpsweep

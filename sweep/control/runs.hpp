#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sweep/control/job_state.hpp"
#include "sweep/control/outbox.hpp"
#include "sweep/control/pace.hpp"
#include "sweep/control/run.hpp"
#include "sweep/control/trial_ends.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// The life of every run, from its start to the release of its slot: it answers reports, keeps the
// time-outs, and ends runs.
class Runs {
 public:
  Runs(Study& study, TrialEnds& ends, Pace& pace, Outbox& outbox)
      : study_(study), config_(study.config()), ends_(ends), pace_(pace), outbox_(outbox) {}

  // Before anything else is done with the slot, since a job that has left may have had its number.
  void add_slot(const Slot& slot);
  void start(JobState& job, const Slot& slot, Assignment assignment, Time now);
  // Returns whether the run, which an earlier leader started, goes on. Otherwise it is cancelled.
  bool adopt(JobState& job, const Slot& slot, const HeldRun& held, Time now);
  [[nodiscard]] const Run& latest(const Slot& slot) const { return runs_[slot.number]; }

  // Messages of the run that the slot trains.
  void take(JobState& job, const Slot& slot, const Report& message, Time now);
  void take(JobState& job, const Slot& slot, const Conclude& message, Time now);
  void take(JobState& job, const Slot& slot, const CheckpointSaved& message, Time now);
  void take(JobState& job, const Slot& slot, const RunEnded& message, Time now);
  // These two may also come after the run's end.
  void release(JobState& job, const Slot& slot, const SlotReleased& message);
  void break_rank(JobState& job, int rank, const RankBroken& message, Time now);

  void check_timeouts(JobState& job, const Slot& slot, Time now);
  void stop_soon(const JobState& job, const Slot& slot, Time now);
  // The trial holds more of a GPU's memory than trial.limit_gpu_memory lets it.
  void exceed_share(JobState& job, const Slot& slot, const GpuWatch::Excess& excess, Time now);
  // It leaves the study alone. The slot is stuck unless its ranks leave the run within `seconds`,
  // which by default is a little more than an epoch.
  void cancel(JobState& job, const Slot& slot, Time now, std::optional<double> seconds = {});
  // With all slots that overlap it. A trial that still runs there is paused.
  void close_slot(JobState& job, const Slot& slot, Time now);

 private:
  Run& begin(JobState& job, const Slot& slot, Run::Start start, Time now);
  void answer(const JobState& job, const Slot& slot, const ReportReply& reply, Time now);
  bool delays_pause(const JobState& job, Run& run, const Report& message, TimeLeft left, Time now);
  void note_wait(Run& run, double seconds);
  bool set_aside_non_saver(JobState& job, const Slot& slot, Time now);
  void fail_unsaved_pause(TrialId trial, Time now);
  void enlarge(const Run& run, double needed_share, const std::string& cause, Time now);
  void pause(JobState& job, const Slot& slot, Time now);
  void give_up(JobState& job, const Slot& slot, Time now);
  void end(JobState& job, const Slot& slot, Time now, std::optional<double> seconds = {});

  Study& study_;
  const Config& config_;
  TrialEnds& ends_;
  Pace& pace_;
  Outbox& outbox_;

  std::vector<Run> runs_;  // Each slot's latest, by the slot's number.
  RunId last_id_ = 0;
};

}  // namespace hpsweep

#pragma once

#include <memory>
#include <optional>
#include <string>

#include <cmath>
#include "sweep/control/deadline.hpp"
#include "sweep/control/events.hpp"
#include "sweep/control/gpu_watch.hpp"
#include "sweep/control/packer.hpp"
#include "sweep/control/slot_pool.hpp"
#include "sweep/control/starvation_watch.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// What the coordinator knows of one job: its slots, what its ranks have shown, the time that it has
// left, and whether it is on its way out.
class JobState {
 public:
  // `config` is the job's own, whose ranks and GPUs for a trial may differ from the sweep's.
  JobState(const Offer& offer, bool leads, int first_slot, std::shared_ptr<const Config> config,
           Study& study, Time now);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& label() const { return label_; }
  // Whether this coordinator runs in the job.
  [[nodiscard]] bool leads() const { return leads_; }
  // Whether it was started with --join.
  [[nodiscard]] bool joins() const { return joins_; }
  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] const TrialConfig& trial_config() const { return config_->trial; }
  // "slot 3 (rank 3 on n2, in job 123)".
  [[nodiscard]] std::string describe(const Slot& slot) const;

  SlotPool& slots() { return slots_; }
  Packer& packer() { return packer_; }
  Watchdog& watchdog() { return watchdog_; }
  GpuWatch& gpu_watch() { return gpu_watch_; }
  StarvationWatch& starvation_watch() { return starvation_watch_; }
  Deadline& deadline() { return deadline_; }
  [[nodiscard]] const SlotPool& slots() const { return slots_; }
  [[nodiscard]] const Watchdog& watchdog() const { return watchdog_; }
  [[nodiscard]] const Deadline& deadline() const { return deadline_; }

  // Takes the job's word on its clock and its time left. The batch's messages are not read.
  void heard(const Batch& batch, Time now);
  void saw_slow_disk(double access_seconds);
  // For one access to a small file, if the disk is slow, and otherwise 0.
  [[nodiscard]] double disk_seconds() const { return disk_seconds_; }
  [[nodiscard]] double silent_seconds(Time now) const { return leads_ ? 0 : now.awake - heard_at_; }
  // The job's own awake clock, as of its latest word. Its ranks are timed by that, so that a slow
  // file system does not make them look frozen.
  [[nodiscard]] double clock(Time now) const { return leads_ ? now.awake : clock_; }

  void begin_run(const Slot& slot, double gpu_share, Time now);
  // As the study is told of it.
  [[nodiscard]] FreeSlot free_slot(const Slot& slot, double gpu_share) const;
  [[nodiscard]] int training() const { return has_left_ ? 0 : slots_.training(); }
  // A slot's ranks have been told to leave it. Those that do not hang answer within moments.
  void expect_ranks(Time now) { ranks_due_by_ = clock(now) + 5; }
  [[nodiscard]] bool expects_ranks(Time now) const { return clock(now) < ranks_due_by_; }
  // When the job was first found with nothing left to do, since it last began a run.
  double note_idle(Time now);
  // Whether the job has shown since `time`, and since its latest run began, that it is alive.
  [[nodiscard]] bool is_alive_after(double time) const;

  [[nodiscard]] TimeLeft time_left(double epoch_seconds, Time now) const;
  // No further epoch fits, so a slot of the job stays unused.
  void run_out_of_time() { is_out_of_time_ = true; }
  [[nodiscard]] bool is_out_of_time() const { return is_out_of_time_; }

  // Returns false if the job was winding down already.
  bool wind_down(Closing closing);
  // The job must be winding down.
  void note_lost_ranks() { winding_down_.value().ranks_lost = true; }
  [[nodiscard]] const std::optional<Closing>& winding_down() const { return winding_down_; }
  [[nodiscard]] bool has_lost_ranks() const { return winding_down_ && winding_down_->ranks_lost; }

  void leave() { has_left_ = true; }
  [[nodiscard]] bool has_left() const { return has_left_; }

 private:
  std::string name_, label_;
  bool leads_, joins_;
  int ranks_;
  std::shared_ptr<const Config> config_;
  int least_size_;

  SlotPool slots_;
  Packer packer_;
  Watchdog watchdog_;
  GpuWatch gpu_watch_;
  StarvationWatch starvation_watch_;
  Deadline deadline_;

  double clock_, heard_at_, run_began_at_ = 0, ranks_due_by_ = -INFINITY;
  std::optional<double> idle_since_;
  std::optional<Closing> winding_down_;
  bool is_out_of_time_ = false, has_left_ = false;
  double disk_seconds_ = 0;
};

}  // namespace hpsweep

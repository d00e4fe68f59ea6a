#pragma once

#include "launcher/system/background.hpp"
#include "launcher/worker/run/rank_context.hpp"

namespace hpsweep {

// Reads a rank's GPUs while it trains, and tells the coordinator. NVML is called on a thread of its
// own, since it can hang with a GPU, and the rank's heartbeats must go on.
class GpuSampler {
 public:
  explicit GpuSampler(RankContext& context);

  // Call it often.
  void tick(double now);

 private:
  struct Shared;

  void take_reading(double now);
  void send(double now);

  RankContext& context_;
  std::shared_ptr<Shared> shared_;  // The queue's while it is busy.
  BackgroundQueue queue_;
  GpuSampled unsent_;
  std::optional<double> peak_mb_;  // Of the run that is being sampled.
  bool has_told_of_run_ = false;
  double sampled_at_ = 0, sample_seconds_ = 0, sent_at_ = 0;
};

}  // namespace hpsweep

#pragma once

#include <future>

#include "core/checkpoint/checkpoint.hpp"
#include "launcher/worker/run/rank_context.hpp"

namespace hpsweep {

// Writes a run's checkpoints from a copy, one at a time, on a thread of its own. That thread tells
// the coordinator how each write has ended, so the news does not wait for the trial's next call.
class BackgroundCheckpoint {
 public:
  // Makes the message for the exception that is being handled.
  using DescribeFailure = std::function<RunEnded()>;

  BackgroundCheckpoint(RankContext& context, DescribeFailure describe_failure)
      : context_(context), describe_failure_(std::move(describe_failure)) {}

  ~BackgroundCheckpoint() { stops_reserving_ = true; }

  // Gets the memory for the run's first copy ready while the trial trains. Later calls do nothing.
  void reserve(std::size_t bytes);
  // The memory for the next copy, limited to this slot's share of what the job has left.
  CopyBuffer& begin_copy();
  // `saved` lacks the fingerprint, and its times are those of the copy.
  void start(std::unique_ptr<CheckpointWriter> writer, CheckpointSaved saved);
  // Returns once the coordinator has been told of the write, or `gives_up` returns true.
  void wait(const std::function<bool()>& gives_up);

 private:
  RankContext& context_;
  DescribeFailure describe_failure_;
  CopyBuffer buffer_;
  std::atomic<double> awaited_since_ = INFINITY;
  std::atomic<bool> stops_reserving_ = false;
  bool has_memory_ = false;
  std::future<void> reserving_, write_;  // Last, since their destructors wait for the threads.
};

}  // namespace hpsweep

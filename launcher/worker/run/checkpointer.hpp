#pragma once

#include <atomic>
#include <cmath>
#include <functional>
#include <future>
#include <memory>
#include <optional>

#include "core/checkpoint/reader.hpp"
#include "core/checkpoint/writer.hpp"
#include "launcher/worker/run/rank_context.hpp"
#include "launcher/worker/run/saving_slot.hpp"
#include "sweep/run/actions.hpp"

namespace hpsweep {

// One rank's side of a run's checkpoints, which it writes one at a time. A write in the background
// has a thread, which tells the coordinator how it has ended, so that the news does not wait for
// the trial's next call.
class Checkpointer {
 public:
  // Makes the message for the exception that is being handled.
  using DescribeFailure = std::function<RunEnded()>;
  struct StateSize {
    std::uint64_t bytes = 0, shard_bytes = 0;  // All of this rank's arrays, and its shards.
  };

  Checkpointer(RankContext& context, RunId run_id, const Assignment& assignment,
               DescribeFailure describe_failure);
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;
  ~Checkpointer() { stops_reserving_ = true; }

  [[nodiscard]] CheckpointReader open(const Checkpoint& checkpoint) const;

  // Gets the memory for the run's first copy ready while the trial trains. Later calls do nothing.
  void reserve(StateSize size);
  // Collective. Returns once the checkpoint is whole. Only rank 0 learns more than its name.
  Checkpoint write(const action::WriteCheckpoint& write, StateSource& state);
  // Collective. Returns once the state is copied.
  void start_write(const action::WriteCheckpoint& write, StateSource& state);
  // Returns once the coordinator has been told of that write, or the run is cancelled.
  void await_write();
  // After the slot's ranks have ended the run: deletes what a failed or cancelled write has left.
  void clean_up();

 private:
  [[nodiscard]] bool is_root() const { return context_.comm().rank() == 0; }
  void note_progress() const;
  [[nodiscard]] std::uint64_t room_on_node() const;
  void stop_reserving();
  std::unique_ptr<CheckpointWriter> take(const action::WriteCheckpoint& write, StateSource& state);
  Checkpoint write_out(CheckpointWriter& writer, const action::WriteCheckpoint& write);
  void await_commit();

  RankContext& context_;
  RunId run_id_;
  const Assignment& assignment_;
  DescribeFailure describe_failure_;
  SavingSlot slot_;
  CopyBuffer buffer_;
  std::optional<fs::path> uncommitted_;  // The thread has it while it writes.
  std::atomic<double> awaited_since_ = INFINITY;
  std::atomic<bool> stops_reserving_ = false;
  bool has_memory_ = false;
  std::future<void> reserving_, write_;  // Last, since their destructors wait for the threads.
};

}  // namespace hpsweep

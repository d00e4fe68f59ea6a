#include "launcher/worker/run/checkpointer.hpp"

#include <algorithm>
#include <utility>

#include "core/base/checkpoint_files.hpp"
#include "core/base/duration.hpp"
#include "core/base/invariant.hpp"
#include "launcher/store/layout.hpp"
#include "slurm/cgroups.hpp"

namespace hpsweep {

Checkpointer::Checkpointer(RankContext& context, RunId run_id, const Assignment& assignment,
                           DescribeFailure describe_failure)
    : context_(context),
      run_id_(run_id),
      assignment_(assignment),
      describe_failure_(std::move(describe_failure)),
      slot_(context, run_id) {}

// Unlike TrialRun::heartbeat(), this lets a write go on after the trial's code has failed.
void Checkpointer::note_progress() const {
  if (slot_.is_cancelled()) throw TrialOver();
  ++context_.activity.heartbeats;
}

CheckpointReader Checkpointer::open(const Checkpoint& checkpoint) const {
  return {context_.config.directory / layout::checkpoint(checkpoint.file),
          {checkpoint.bytes, checkpoint.crc},
          {slot_.rank(), slot_.size(), [this] { note_progress(); }}};
}

// For the copies of the slot's ranks on this node. All of the node's ranks may save at once. Half
// of the memory is left to their training, which takes more during an epoch than between two.
std::uint64_t Checkpointer::room_on_node() const {
  return slurm::read_available_memory() / 2 / context_.placement.ranks_on_node *
         slot_.ranks_on_this_node();
}

// It takes what is not sharded to be equal on all ranks, so that only rank 0 copies it.
void Checkpointer::reserve(StateSize size) {
  constexpr std::size_t large_state_bytes = 64 << 20;
  const std::uint64_t bytes = is_root() ? size.bytes : size.shard_bytes;
  if (bytes < large_state_bytes || std::exchange(has_memory_, true)) return;
  if (bytes + size.shard_bytes * (slot_.ranks_on_this_node() - 1) > room_on_node()) return;
  reserving_ = std::async(std::launch::async, [this, bytes] {
    buffer_.reserve(bytes, [this] { return stops_reserving_.load(); });
  });
}

void Checkpointer::stop_reserving() {
  stops_reserving_ = has_memory_ = true;
  if (reserving_.valid()) reserving_.get();
}

std::unique_ptr<CheckpointWriter> Checkpointer::take(const action::WriteCheckpoint& write,
                                                     StateSource& state) {
  invariant(!write_.valid(), "a run writes one checkpoint at a time");
  clean_up();  // A write may have failed, with the cancellation still on its way.
  CheckpointWriter::Room room;
  if (write.in_background) {
    stop_reserving();
    buffer_.begin();
    room = {&buffer_, room_on_node()};
  }
  uncommitted_ = context_.config.directory / layout::checkpoint(write.file);
  auto writer = std::make_unique<CheckpointWriter>(
      *uncommitted_,
      CheckpointLabel{assignment_.trial, write.epoch, static_cast<std::int64_t>(assignment_.seed),
                      assignment_.params},
      [this] { note_progress(); });
  slot_.begin(write.epoch);
  writer->take(state, slot_, room);
  return writer;
}

Checkpoint Checkpointer::write_out(CheckpointWriter& writer, const action::WriteCheckpoint& write) {
  Checkpoint checkpoint{.epoch = write.epoch, .file = write.file, .ranks = slot_.size()};
  if (const auto part = writer.write_part()) slot_.tell_of_part(*part);
  if (!is_root()) return checkpoint;
  const auto committed =
      writer.commit([this](const std::set<int>& ranks) { return slot_.await_parts(ranks); });
  uncommitted_.reset();
  checkpoint.bytes = committed.print.bytes;
  checkpoint.crc = committed.print.crc;
  checkpoint.needs_same_ranks = committed.needs_same_ranks;
  return checkpoint;
}

void Checkpointer::await_commit() {
  if (!is_root() && slot_.await_commit()) uncommitted_.reset();
}

Checkpoint Checkpointer::write(const action::WriteCheckpoint& write, StateSource& state) {
  Checkpoint checkpoint = write_out(*take(write, state), write);
  is_root() ? slot_.tell_of_commit() : await_commit();
  if (uncommitted_) throw TrialOver();
  return checkpoint;
}

void Checkpointer::start_write(const action::WriteCheckpoint& write, StateSource& state) {
  const double began = steady_seconds();
  auto writer = take(write, state);
  awaited_since_ = INFINITY;
  auto in_background = [this, write, began, copied = steady_seconds(),
                        writer = std::move(writer)]() mutable {
    std::optional<RunEnded> failure;
    try {
      const Checkpoint checkpoint = write_out(*writer, write);
      if (is_root()) {
        const double now = steady_seconds(), awaited = std::max(0.0, now - awaited_since_);
        send_to_coordinator(context_.world, CheckpointSaved{run_id_, checkpoint, now - began,
                                                            copied - began + awaited});
        slot_.tell_of_commit();
      }
    } catch (...) {
      if (!slot_.is_cancelled()) failure = describe_failure_();
    }
    writer.reset();  // After a failure, this deletes the temporary files.
    if (failure) send_to_coordinator(context_.world, *failure);
    buffer_.release();
  };
  write_ = std::async(std::launch::async, std::move(in_background));
}

// A plugin may be holding HDF5's lock, which the write needs, so a cancellation ends the wait.
void Checkpointer::await_write() {
  if (!write_.valid()) return;
  awaited_since_ = std::min<double>(awaited_since_, steady_seconds());
  while (write_.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (slot_.is_cancelled()) return;
  }
  write_.get();
  await_commit();
}

// Only rank 0 knows whether the checkpoint was committed after all, so only it deletes parts.
void Checkpointer::clean_up() {
  if (write_.valid()) write_.get();
  if (!uncommitted_) return;
  if (is_root()) return remove_checkpoint(*uncommitted_);
  std::error_code is_not_empty;
  fs::remove(parts_folder(*uncommitted_), is_not_empty);
}

}  // namespace hpsweep

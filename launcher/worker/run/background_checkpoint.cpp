#include "launcher/worker/run/background_checkpoint.hpp"

#include "core/base/duration.hpp"
#include "core/base/invariant.hpp"
#include "slurm/cgroups.hpp"

namespace hpsweep {

void BackgroundCheckpoint::reserve(std::size_t bytes) {
  if (has_memory_) return;
  begin_copy();
  reserving_ = std::async(std::launch::async, [this, bytes] {
    buffer_.reserve(bytes, [this] { return stops_reserving_.load(); });
  });
}

// All of the node's slots may save at once. Half of the memory is left to their training, which
// takes more during an epoch than between two.
CopyBuffer& BackgroundCheckpoint::begin_copy() {
  invariant(!write_.valid(), "a run has one copy of its state at a time");
  stops_reserving_ = std::exchange(has_memory_, true);
  if (reserving_.valid()) reserving_.get();
  buffer_.begin(slurm::read_available_memory() / 2 / context_.placement.slots_on_node);
  return buffer_;
}

void BackgroundCheckpoint::start(std::unique_ptr<CheckpointWriter> writer, CheckpointSaved saved) {
  awaited_since_ = INFINITY;
  auto write = [this, writer = std::move(writer), saved = std::move(saved),
                began = steady_seconds()]() mutable {
    std::optional<ToCoordinator> news;
    try {
      const Fingerprint print = writer->finish();
      const double now = steady_seconds();
      saved.checkpoint.bytes = print.bytes;
      saved.checkpoint.crc = print.crc;
      saved.seconds += now - began;
      saved.blocking_seconds += std::max(0.0, now - awaited_since_);
      news = saved;
    } catch (...) {
      if (context_.activity.cancelled != saved.run_id) news = describe_failure_();
    }
    writer.reset();  // After a failure, this deletes the temporary file.
    if (news) send_to_coordinator(context_.world, *news);
    buffer_.release();
  };
  write_ = std::async(std::launch::async, std::move(write));
}

void BackgroundCheckpoint::wait(const std::function<bool()>& gives_up) {
  if (!write_.valid()) return;
  awaited_since_ = std::min<double>(awaited_since_, steady_seconds());
  while (write_.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (gives_up()) return;
  }
  write_.get();
}

}  // namespace hpsweep

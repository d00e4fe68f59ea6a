#include "launcher/training/capture.hpp"

#include <thread>

#include "launcher/output/logs.hpp"
#include "launcher/process/streams.hpp"

namespace hpsweep {

const Conduit& Capture::conduit() {
  static const auto* const conduit = new Conduit(Conduit::pipe());
  return *conduit;
}

Capture::Capture(Seat& seat, bool echo) : seat_(seat), echo_(echo) {
  redirect_streams(conduit().writer.descriptor());
  std::thread([this] {
    while (true) {
      await_input({conduit().reader.descriptor()}, 3600);
      const std::lock_guard lock(mutex_);
      read_pipe();
    }
  }).detach();
}

// One read takes all that a pipe can hold.
void Capture::read_pipe() {
  if (std::string text; read_available(conduit().reader.descriptor(), text)) keep(text);
}

void Capture::keep(std::string_view text) {
  ++seat_.activity.signs_of_life;
  if (echo_) write_out(text);
  text_ += text;
  // The log would drop the middle of a flood anyway.
  if (text_.size() < 4 * log_end_bytes) return;
  const std::size_t excess = text_.size() - 2 * log_end_bytes;
  text_.erase(log_end_bytes, excess);
  dropped_ += excess;
}

void Capture::add(std::string_view text) {
  const std::lock_guard lock(mutex_);
  keep(text);
}

void Capture::flush() {
  std::unique_lock lock(mutex_);
  read_pipe();
  if (text_.empty()) return;
  if (std::exchange(dropped_, 0) > 0) text_.insert(log_end_bytes, log_gap);
  // Sent under the lock, since two threads flush and the text must stay in order.
  tell_coordinator(seat_.world, Output{seat_.activity.trial, std::exchange(text_, {})});
}

}  // namespace hpsweep

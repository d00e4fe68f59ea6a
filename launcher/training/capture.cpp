#include "launcher/training/capture.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <thread>

#include "launcher/output/logs.hpp"
#include "launcher/process/streams.hpp"

namespace hpsweep {

Capture::Capture(Seat& seat, bool echo) : seat_(seat), echo_(echo) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_on_file("make", "a pipe", errno);
  pipe_.emplace(ends[0], "the trial's output");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  redirect_streams(ends[1]);
  // The writing end stays open, so that the pipe never reads as closed.
  std::thread([this] {
    while (true) {
      pollfd readable{.fd = pipe_->descriptor(), .events = POLLIN};
      ::poll(&readable, 1, -1);
      const std::lock_guard lock(mutex_);
      read_pipe();
    }
  }).detach();
}

// One read takes all that a pipe can hold.
void Capture::read_pipe() {
  std::array<char, 1 << 16> block;
  const ssize_t size = ::read(pipe_->descriptor(), block.data(), block.size());
  if (size > 0) keep({block.data(), static_cast<std::size_t>(size)});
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

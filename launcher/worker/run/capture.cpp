#include "launcher/worker/run/capture.hpp"

#include <thread>

#include <algorithm>
#include "launcher/store/layout.hpp"
#include "launcher/system/streams.hpp"

namespace hpsweep {

const Pipe& Capture::pipe() {
  static const auto* const pipe = new Pipe(Pipe::plain());
  return *pipe;
}

Capture::Capture(RankContext& context) : context_(context) {
  redirect_streams(pipe().writer.descriptor());
  std::thread([this] {
    while (true) {
      await_input({pipe().reader.descriptor()}, 3600);
      const std::lock_guard lock(mutex_);
      read_pipe();
    }
  }).detach();
}

// One read takes all that a pipe can hold.
void Capture::read_pipe() {
  if (std::string text; read_available(pipe().reader.descriptor(), text)) keep(text);
}

void Capture::keep(std::string_view text) {
  ++context_.activity.heartbeats;
  text_ += text;
  // The log would drop the middle of a flood anyway.
  if (text_.size() < 4 * layout::log_end_bytes) return;
  const std::size_t excess = text_.size() - 2 * layout::log_end_bytes;
  text_.erase(layout::log_end_bytes, excess);
  dropped_ += excess;
}

void Capture::add(std::string_view text) {
  const std::lock_guard lock(mutex_);
  keep(text);
}

void Capture::flush(Lines lines) {
  std::unique_lock lock(mutex_);
  read_pipe();
  if (text_.empty()) return;
  if (std::exchange(dropped_, 0) > 0) text_.insert(layout::log_end_bytes, layout::log_gap);
  // A secret may arrive in two writes, so what may be its first part waits for one more flush.
  const bool has_grown = text_.size() != held_back_;
  text_ = context_.secrets.hidden_in(text_);
  held_back_ = has_grown ? context_.secrets.unfinished_bytes(text_) : 0;
  constexpr std::size_t longest_held_line = 1000;
  const std::size_t unfinished = text_.size() - (text_.find_last_of("\r\n") + 1);
  if (lines == Lines::whole && has_grown && unfinished <= longest_held_line)
    held_back_ = std::max(held_back_, unfinished);
  std::string ready = std::exchange(text_, text_.substr(text_.size() - held_back_));
  ready.resize(ready.size() - held_back_);
  if (ready.empty()) return;
  // Sent under the lock, since two threads flush and the text must stay in order.
  send_to_coordinator(context_.world, Output{context_.activity.trial, std::move(ready),
                                             context_.seat.load()->slot.index});
}

}  // namespace hpsweep

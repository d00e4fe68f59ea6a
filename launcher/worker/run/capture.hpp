#pragma once

#include <mutex>

#include "core/base/files.hpp"
#include "launcher/worker/children/child.hpp"
#include "launcher/worker/run/rank_context.hpp"

namespace hpsweep {

// Collects all that this process and its children print, for the log of the trial that it trains.
// A thread of its own empties the pipe, so nothing that prints ever waits. It is never destroyed.
class Capture {
 public:
  explicit Capture(RankContext& context);

  // The pipe that it empties, for a child that starts before it does.
  static const Pipe& pipe();

  // For text that came another way.
  void add(std::string_view text);
  // Sends the coordinator all that has been printed so far. With `whole`, a line that is still
  // growing waits, so that another rank's output does not come into its middle.
  enum class Lines { any, whole };
  void flush(Lines lines = Lines::any);

 private:
  void read_pipe();
  void keep(std::string_view text);

  RankContext& context_;
  std::mutex mutex_;
  std::string text_;
  std::uint64_t dropped_ = 0;
  std::size_t held_back_ = 0;  // The bytes that the last flush left in text_.
};

}  // namespace hpsweep

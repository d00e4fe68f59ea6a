#pragma once

#include <array>
#include <optional>

#include "launcher/system/tracer/context.hpp"

namespace hpsweep::tracing {

// Which trial has last written a file. Claims lie in the sweep's directory, so all nodes see them.
class Claim {
 public:
  Claim(const Context& context, Text name);

  // Empty if no trial has written the file.
  [[nodiscard]] Text holder();
  // Waits a moment if the holder has only just made the file, and has yet to write into it.
  void await_content(const Path& file);
  // Copies the file if another trial holds it. Returns that trial's claim if it has made a copy.
  Text keep_content(const Path& file, Text mark = "");
  // Whether the file still has what this trial wrote, if another trial has kept a copy of that.
  [[nodiscard]] std::optional<bool> has_own_content(const Path& file) const;
  bool is_of_running_trial();
  // Of two trials that begin to write a file at once, only one finds it free.
  [[nodiscard]] bool take_if_free() const;
  void take() const;

 private:
  const Context& context_;
  Path path_;
  std::array<char, 32> block_{};
  Text text_;  // As holder() last read it.
};

}  // namespace hpsweep::tracing

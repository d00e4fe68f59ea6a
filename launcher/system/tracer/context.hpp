#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "launcher/system/file_events.hpp"
#include "launcher/system/tracer/path.hpp"

namespace hpsweep::tracing {

// What the rank has told this process. It is read anew for each call, since a run that is forked
// from a server gets its variables after the fork.
struct Context {
  Context();

  // Nothing for a file that belongs to a tool and not to the user, such as an installed package.
  [[nodiscard]] std::optional<Text> name_of(const Path& file) const;
  // The same, for a file that trials may write over. `path` is as the trial gave it.
  [[nodiscard]] std::optional<Text> shared_name_of(const Path& file, Text path) const;
  [[nodiscard]] bool is_left_alone(Text path) const;
  void tell(Event event, Text detail, Text name) const;

  Text root, real_root, copy, claims, left_alone;
  Text log;
  Text trial;  // Empty before a run has begun.
  Text own_folder, inputs;
};

// Empty if it is not set.
Text variable(Text name);
// False for hpsweep's own calls.
bool is_traced();
// Whether the variable's value has more than one field. It is quicker than making a Context.
bool has_own_folder();

// The names that this process has met. Once it is full, it takes no more.
class NameSet {
 public:
  enum class Added { now, before, no_room };
  Added add(Text name);
  [[nodiscard]] bool has(Text name) const;

 private:
  static constexpr std::size_t most_names = 1000;
  std::array<std::atomic<std::uint64_t>, 2 * most_names> slots_{};
  std::atomic<std::size_t> size_ = 0;
};

}  // namespace hpsweep::tracing

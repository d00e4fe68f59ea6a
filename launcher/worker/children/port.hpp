#pragma once

#include <sys/types.h>

#include "core/base/files.hpp"

namespace hpsweep {

// A TCP port that is free, and that no other hpsweep on this node hands out while this lives.
class Port {
 public:
  Port();
  [[nodiscard]] int number() const { return number_; }

 private:
  int number_ = 0;
  std::optional<File> claim_;
};

// A Unix socket with a name outside the file system. Nothing if the name is taken.
std::optional<File> bind_abstract(const std::string& name);

// The process at a Unix socket's other end, unless it is another user's.
std::optional<pid_t> own_peer(const File& socket);

}  // namespace hpsweep

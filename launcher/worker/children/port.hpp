#pragma once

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

}  // namespace hpsweep

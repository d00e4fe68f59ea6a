#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace hpsweep::simulator {

// `fault` says what has gone wrong if the promise does not hold. `number` is a trial or a slot.
inline void require(bool holds, const char* fault, std::int64_t number = -1) {
  if (holds) return;
  throw std::logic_error(number < 0 ? fault : fault + (" (" + std::to_string(number) + ")"));
}

}  // namespace hpsweep::simulator

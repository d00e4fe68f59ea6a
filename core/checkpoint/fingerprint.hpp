#pragma once

#include <cstdint>
#include <functional>

#include "core/base/files.hpp"

namespace hpsweep {

// Of a whole file. It is checked before HDF5 parses a byte, since HDF5 can crash on damage.
struct Fingerprint {
  std::uint64_t bytes = 0;
  std::uint32_t crc = 0;

  bool operator==(const Fingerprint&) const = default;
};

Fingerprint fingerprint(const File& file, const std::function<void()>& on_progress);

}  // namespace hpsweep

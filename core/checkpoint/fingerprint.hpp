#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "core/base/files.hpp"

namespace hpsweep {

// The size and zlib's CRC-32 of a file, or of a stretch of one.
struct Fingerprint {
  std::uint64_t bytes = 0;
  std::uint32_t crc = 0;

  void append(std::string_view more);
  void append(const Fingerprint& more);

  void fields(auto& visit) { visit(bytes, crc); }
  bool operator==(const Fingerprint&) const = default;
};

Fingerprint fingerprint(std::string_view bytes);
// Of the bytes from `begin` to `end`, as far as the file has them.
Fingerprint fingerprint(const File& file, std::uint64_t begin, std::uint64_t end,
                        const std::function<void()>& on_progress);

}  // namespace hpsweep

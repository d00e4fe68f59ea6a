#pragma once

#include <cstdint>
#include <string_view>

namespace hpsweep {

// The checksum of HDF5's Fletcher-32 filter, with vector instructions.
class Fletcher32 {
 public:
  // Only the last call may give an odd number of bytes.
  void append(std::string_view bytes);
  [[nodiscard]] std::uint32_t value() const;

 private:
  void reduce();

  std::uint64_t sum_ = 0, sum_of_sums_ = 0;
};

}  // namespace hpsweep

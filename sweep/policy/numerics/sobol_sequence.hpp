#pragma once

#include <array>
#include <vector>

#include "core/base/random.hpp"

namespace hpsweep {

// Sobol's sequence: each run of 2^k points from a multiple of 2^k covers every axis evenly.
class SobolSequence {
 public:
  static constexpr int bits = 30;
  using Directions = std::array<std::uint32_t, bits>;

  explicit SobolSequence(std::size_t dimensions);

  // A random linear scramble and a digital shift, which keep the balance.
  void scramble(Random random);
  [[nodiscard]] std::vector<double> at(std::uint32_t index) const;

 private:
  std::vector<Directions> directions_;
  std::vector<std::uint32_t> shifts_;
};

}  // namespace hpsweep

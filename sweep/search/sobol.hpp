#pragma once

#include <array>

#include "sweep/search/cube.hpp"
#include "sweep/search/searcher.hpp"

namespace hpsweep {

// Sobol's sequence: each run of 2^k points from a multiple of 2^k covers every axis evenly.
class SobolSequence {
 public:
  static constexpr int bits = 30;
  using Directions = std::array<std::uint32_t, bits>;

  explicit SobolSequence(std::size_t dimensions);

  // A random linear scramble and a digital shift, which keep the balance.
  void scramble(Random random);
  [[nodiscard]] Point at(std::uint32_t index) const;

 private:
  std::vector<Directions> directions_;
  std::vector<std::uint32_t> shifts_;
};

// Trial N's parameters depend on the seed and N alone.
class SobolSearch final : public Searcher {
 public:
  SobolSearch(Space space, std::uint64_t seed);

  std::optional<Params> suggest(TrialId trial) override { return cube_.decode(point(trial)); }
  [[nodiscard]] Point point(TrialId trial) const;

 private:
  Cube cube_;
  SobolSequence sequence_;
  std::vector<std::size_t> axis_of_dimension_;
};

}  // namespace hpsweep

#pragma once

#include "sweep/policy/numerics/sobol_sequence.hpp"
#include "sweep/policy/search/cube.hpp"
#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

// Trial N's parameters depend on the seed and N alone.
class SobolSearch final : public Searcher {
 public:
  SobolSearch(Space space, std::uint64_t seed, SobolSequence::Numbers numbers);

  std::optional<Params> suggest(TrialId trial) override { return cube_.decode(point(trial)); }
  [[nodiscard]] Point point(TrialId trial) const;

 private:
  Cube cube_;
  SobolSequence sequence_;
  std::vector<std::size_t> axis_of_dimension_;
};

}  // namespace hpsweep

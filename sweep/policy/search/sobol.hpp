#pragma once

#include "sweep/policy/numerics/sobol_sequence.hpp"
#include "sweep/policy/search/cube.hpp"
#include "sweep/policy/search/searcher.hpp"
#include "sweep/policy/search/tried.hpp"

namespace hpsweep {

// Trial N's point depends on the seed and N alone.
class SobolPoints {
 public:
  SobolPoints(const Cube& cube, std::uint64_t seed);

  [[nodiscard]] Point point(TrialId trial) const;

 private:
  SobolSequence sequence_;
  std::vector<std::size_t> axis_of_dimension_;
};

// Gives each trial its Sobol point. The sequence keeps only its own points apart, so if the sweep
// began on another sequence or in another space, the points that have been tried are passed over.
class SobolSearch final : public Searcher {
 public:
  // The trials before `first` have the user's own points.
  SobolSearch(Space space, std::uint64_t seed, TrialId first);

  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;

 private:
  Cube cube_;
  SobolPoints points_;
  Random random_;
  TrialId first_;
  TriedPoints tried_;
  bool began_elsewhere_ = false;
};

}  // namespace hpsweep

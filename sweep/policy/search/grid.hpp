#pragma once

#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

// Walks a finite space like an odometer, the last parameter fastest. An inactive parameter has no
// wheel, so no point comes twice.
class GridSearch final : public Searcher {
 public:
  // Trial `first` gets the first point. It passes over the guess, which has been tried before it.
  explicit GridSearch(Space space, TrialId first = 0, std::optional<Params> guess = {});

  std::optional<Params> suggest(TrialId trial) override;

  // The number of points, or `limit` if there are more. It walks a space that has requirements.
  static std::int64_t count(const Space& space, std::int64_t limit);

 private:
  bool advance();
  void pass_unwanted();
  void fill_from(std::size_t first);

  Space space_;
  std::vector<std::optional<std::uint64_t>> wheels_;  // Nothing where inactive.
  Params point_;
  TrialId position_;
  std::optional<Params> guess_;
  bool used_up_ = false;
};

}  // namespace hpsweep

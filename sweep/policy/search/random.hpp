#pragma once

#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

// Trial N's parameters depend on the seed and N alone.
class RandomSearch final : public Searcher {
 public:
  RandomSearch(Space space, std::uint64_t seed)
      : space_(std::move(space)), random_(Random(seed).fork("search")) {}

  std::optional<Params> suggest(TrialId trial) override {
    return sample(space_, random_.fork(trial));
  }

 private:
  Space space_;
  Random random_;
};

}  // namespace hpsweep

#pragma once

#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

// Starts with one searcher, and hands over to another at a given trial.
class Handover final : public Searcher {
 public:
  Handover(std::unique_ptr<Searcher> first, TrialId at, std::unique_ptr<Searcher> second)
      : first_(std::move(first)), second_(std::move(second)), at_(at) {}

  std::optional<Params> suggest(TrialId trial) override {
    return (trial < at_ ? first_ : second_)->suggest(trial);
  }
  void observe(const TrialRecord& trial) override {
    if (trial.id < at_) first_->observe(trial);
    second_->observe(trial);
  }

 private:
  std::unique_ptr<Searcher> first_, second_;
  TrialId at_;
};

}  // namespace hpsweep

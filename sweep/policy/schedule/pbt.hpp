#pragma once

#include <set>

#include "core/base/random.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Asynchronous population-based training. Every `interval` epochs a trial is ranked against the
// others' latest losses: one at the top checkpoints, and one at the bottom copies one at the top.
class Pbt final : public Scheduler {
 public:
  struct Options {
    int interval = 1;
    double quantile = 0.25, resample = 0.25;
    std::vector<std::string> mutate;
  };
  Pbt(Space space, std::uint64_t seed, Options options)
      : space_(std::move(space)), random_(Random(seed).fork("pbt")), options_(std::move(options)) {}

  void observe(TrialId trial, int epoch, const Losses& losses) override;
  [[nodiscard]] Advice advise(const History& history, TrialId trial) const override;
  void park(const TrialRecord& trial) override;
  void unpark(TrialId trial) override;
  void forget(TrialId trial) override;
  [[nodiscard]] std::optional<TrialId> promotion(bool new_trials_remain) const override;

  // It meets search.require, and has its derived parameters worked out anew.
  [[nodiscard]] Params mutated(const Params& params, Random& random) const;

 private:
  using Place = std::pair<Losses, TrialId>;  // The losses, and minus the number: newer is better.
  struct Member {
    int due_epoch = 0, parked_epoch = 0;
    std::optional<Losses> losses;
  };

  [[nodiscard]] Params mutated_once(const Params& params, Random& random) const;
  // The trial's place, and the best `count` members that are ahead of it.
  [[nodiscard]] std::pair<std::size_t, std::vector<TrialId>> standing(TrialId trial,
                                                                      std::size_t count) const;

  Space space_;
  Random random_;
  Options options_;
  std::vector<Member> members_;  // By trial.
  std::vector<Place> ranking_;
  std::set<std::pair<int, TrialId>> parked_;  // By epoch.
};

}  // namespace hpsweep

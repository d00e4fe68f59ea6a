#pragma once

#include <set>

#include "core/base/random.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Asynchronous population-based training. After each `interval` of progress a trial is ranked
// against the others: one at the top checkpoints, and one at the bottom copies one at the top.
class Pbt final : public Scheduler {
 public:
  struct Options {
    double interval = 1;
    double quantile = 0.25, resample = 0.25;
    std::vector<std::string> mutate;
  };
  Pbt(Space space, std::uint64_t seed, Options options)
      : space_(std::move(space)), random_(Random(seed).fork("pbt")), options_(std::move(options)) {}

  void observe(TrialId trial, const Stretch& stretch) override;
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
    int due_epoch = 0;
    double due = 0, parked = 0;  // Its progress at that epoch, and when it was last parked.
    double fresh_from = 0;       // Its weights of less progress are too old to be copied.
    std::optional<Losses> losses;
  };

  [[nodiscard]] Params mutated_once(const Params& params, Random& random) const;
  // All members, best first, as that trial compares with them.
  [[nodiscard]] std::vector<Place> ranking_at_equal_progress(const History& history,
                                                             TrialId trial) const;
  // The trial's place in the ranking, and the best `count` members that are ahead of it.
  static std::pair<std::size_t, std::vector<TrialId>> standing(const std::vector<Place>& ranking,
                                                               const Place& trial,
                                                               std::size_t count);

  Space space_;
  Random random_;
  Options options_;
  std::vector<Member> members_;  // By trial.
  std::vector<Place> ranking_;   // By their latest losses.
  bool any_is_measured_ = false;
  std::set<std::pair<double, TrialId>> parked_;  // By progress.
};

}  // namespace hpsweep

#pragma once

#include <map>
#include <set>

#include "sweep/policy/schedule/rungs.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// ASHA as its paper has it. Every trial pauses at every rung, and a free slot takes the best paused
// trial among the top floor(n / reduction) of the highest rung that has one. Ties go by arrival.
class PromotingAsha final : public Scheduler {
 public:
  // `scalar` is Objective::scalar().
  explicit PromotingAsha(Rungs rungs, bool scalar = true)
      : rungs_(std::move(rungs)), scalar_(scalar) {}

  [[nodiscard]] Verdict judge(TrialId trial, const Stretch& stretch) const override;
  void observe(TrialId trial, const Stretch& stretch) override;
  [[nodiscard]] std::optional<double> last_rung(TrialId trial) const override {
    return rungs_.last(trial);
  }
  void park(const TrialRecord& trial) override;
  void unpark(TrialId trial) override;
  void forget(TrialId trial) override;
  [[nodiscard]] std::optional<TrialId> promotion(bool new_trials_remain) const override;
  [[nodiscard]] std::optional<TrialId> unpromotable(std::int64_t unended) override;

 private:
  struct Result {
    double key = 0;  // The loss, or else the place among the rung's results.
    std::size_t arrival = 0;
    TrialId trial = 0;
    auto operator<=>(const Result&) const = default;
  };
  // The least results of a set, and the rest of it.
  struct Split {
    std::set<Result> top, rest;

    void insert(const Result& result);
    void resize_top(std::size_t size);
  };
  struct Rung {
    std::vector<Result> results;  // By arrival.
    Split now, at_the_end;        // The top places as they are, and as many as there can ever be.
    std::set<Result> parked;
    std::int64_t unended = 0;  // Of the trials whose latest rung it is.

    std::vector<Losses> losses;  // By arrival, unless one loss says it all.
    std::size_t ranked = 0;      // How many it held when all were last given their places.

    void rank_again();
  };
  struct Latest {
    Rung* rung = nullptr;
    std::size_t arrival = 0;
    bool ended = false;
  };

  [[nodiscard]] std::size_t places_for(std::size_t results) const;

  Rungs rungs_;
  bool scalar_;
  std::map<double, Rung, std::greater<>> by_progress_;
  std::unordered_map<TrialId, Latest> latest_;
};

}  // namespace hpsweep

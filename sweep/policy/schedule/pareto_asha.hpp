#pragma once

#include <map>

#include "sweep/policy/schedule/rungs.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// ASHA for several metrics, or with constraints. No one number is the
// cut-off, so a trial is given a place among those that reached the rung before it.
class ParetoAsha final : public Scheduler {
 public:
  ParetoAsha(int grace, double reduction, int max_epochs) : rungs_(grace, reduction, max_epochs) {}

  [[nodiscard]] Verdict judge(TrialId trial, int epoch, const Losses& losses) const override {
    const auto rung = rungs_.due(trial, epoch);
    if (!rung) return Verdict::proceed;
    if (!std::isfinite(losses.first)) return Verdict::stop;
    const auto earlier = results_.find(*rung);
    if (earlier == results_.end()) return Verdict::proceed;
    const double last_place = static_cast<double>(earlier->second.size() - 1) / rungs_.reduction();
    return place_among(earlier->second, losses) > last_place ? Verdict::stop : Verdict::proceed;
  }

  void observe(TrialId trial, int epoch, const Losses& losses) override {
    const auto rung = rungs_.due(trial, epoch);
    if (!rung || !std::isfinite(losses.first)) return;
    results_[*rung].push_back(losses);
    rungs_.pass(trial, *rung);
  }

 private:
  Rungs rungs_;
  std::map<double, std::vector<Losses>> results_;  // By rung.
};

}  // namespace hpsweep

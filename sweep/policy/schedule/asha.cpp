#include "sweep/policy/schedule/asha.hpp"

namespace hpsweep {

Verdict Asha::judge(TrialId trial, int epoch, const Losses& losses) const {
  const auto rung = rungs_.due(trial, epoch);
  if (!rung) return Verdict::proceed;
  if (!std::isfinite(losses.first)) return Verdict::stop;
  const auto earlier = cut_offs_.find(*rung);
  return earlier != cut_offs_.end() && losses.first > earlier->second.value() ? Verdict::stop
                                                                              : Verdict::proceed;
}

void Asha::observe(TrialId trial, int epoch, const Losses& losses) {
  const auto rung = rungs_.due(trial, epoch);
  if (!rung || !std::isfinite(losses.first)) return;
  cut_offs_.try_emplace(*rung, 1 / rungs_.reduction()).first->second.add(losses.first);
  rungs_.pass(trial, *rung);
}

}  // namespace hpsweep

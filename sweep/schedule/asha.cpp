#include "sweep/schedule/asha.hpp"

namespace hpsweep {

Verdict Asha::judge(TrialId trial, int epoch, double loss) const {
  const auto rung = rungs_.due(trial, epoch);
  if (!rung) return Verdict::proceed;
  if (!std::isfinite(loss)) return Verdict::stop;
  const auto earlier = cut_offs_.find(*rung);
  return earlier != cut_offs_.end() && loss > earlier->second.value() ? Verdict::stop
                                                                      : Verdict::proceed;
}

void Asha::observe(TrialId trial, int epoch, double loss) {
  const auto rung = rungs_.due(trial, epoch);
  if (!rung || !std::isfinite(loss)) return;
  cut_offs_.try_emplace(*rung, 1 / rungs_.reduction()).first->second.add(loss);
  rungs_.pass(trial, *rung);
}

}  // namespace hpsweep

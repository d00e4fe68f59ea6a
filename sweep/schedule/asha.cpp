#include "sweep/schedule/asha.hpp"

namespace hpsweep {

std::optional<double> Asha::due_rung(TrialId trial, int epoch) const {
  if (epoch < grace_ || epoch >= max_epochs_) return std::nullopt;
  // The logarithm only gives a start: it can fall a hair short, as for 243 = 3^5.
  double level = std::floor(std::log(1.0 * epoch / grace_) / std::log(reduction_)) + 1;
  while (grace_ * std::pow(reduction_, level) > epoch) --level;
  const double rung = grace_ * std::pow(reduction_, level);
  if (trial < std::ssize(last_rung_) && last_rung_[trial] >= rung) return std::nullopt;
  return rung;
}

Verdict Asha::judge(TrialId trial, int epoch, double loss) const {
  const auto rung = due_rung(trial, epoch);
  if (!rung) return Verdict::proceed;
  if (!std::isfinite(loss)) return Verdict::stop;
  const auto earlier = rungs_.find(*rung);
  return earlier != rungs_.end() && loss > earlier->second.value() ? Verdict::stop
                                                                   : Verdict::proceed;
}

void Asha::observe(TrialId trial, int epoch, double loss) {
  const auto rung = due_rung(trial, epoch);
  if (!rung || !std::isfinite(loss)) return;
  rungs_.try_emplace(*rung, 1 / reduction_).first->second.add(loss);
  if (trial >= std::ssize(last_rung_)) last_rung_.resize(trial + 1);
  last_rung_[trial] = *rung;
}

}  // namespace hpsweep

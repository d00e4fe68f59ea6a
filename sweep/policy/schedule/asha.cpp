#include "sweep/policy/schedule/asha.hpp"

#include <cmath>

namespace hpsweep {
namespace {

// A trial whose first report is past the rung has no loss there. It is compared with those whose
// first reports came at the same progress.
std::pair<double, Losses> reading_for(double rung, const Stretch& stretch) {
  auto losses = stretch.at(rung);
  return losses ? std::pair(rung, std::move(*losses)) : std::pair(stretch.to, stretch.losses);
}

}  // namespace

bool Asha::is_behind(const Cohort& cohort, const Losses& losses) const {
  if (scalar_) return losses.first > cohort.cut_off.value();
  const double last_place = static_cast<double>(cohort.results.size() - 1) / rungs_.reduction();
  return place_among(cohort.results, losses) > last_place;
}

Verdict Asha::judge(TrialId trial, const Stretch& stretch) const {
  const auto rung = rungs_.due(trial, stretch.to);
  if (!rung) return Verdict::proceed;
  if (!std::isfinite(stretch.losses.first)) return Verdict::stop;
  const auto [progress, losses] = reading_for(*rung, stretch);
  const auto cohort = cohorts_.find(progress);
  return cohort != cohorts_.end() && is_behind(cohort->second, losses) ? Verdict::stop
                                                                       : Verdict::proceed;
}

void Asha::observe(TrialId trial, const Stretch& stretch) {
  const auto rung = rungs_.due(trial, stretch.to);
  if (!rung || !std::isfinite(stretch.losses.first)) return;
  auto [progress, losses] = reading_for(*rung, stretch);
  Cohort& cohort =
      cohorts_.try_emplace(progress, Cohort{RunningQuantile(1 / rungs_.reduction())}).first->second;
  scalar_ ? cohort.cut_off.add(losses.first) : cohort.results.push_back(std::move(losses));
  rungs_.pass(trial, *rung);
}

}  // namespace hpsweep

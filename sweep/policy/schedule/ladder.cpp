#include "sweep/policy/schedule/ladder.hpp"

#include <algorithm>
#include <cmath>

namespace hpsweep {
namespace {

// A share is a quotient, and may fall a hair short of the rung that it stands for.
bool reaches(double share, double rung) { return share >= rung * (1 - 1e-9); }

}  // namespace

std::vector<double> ladder_for(double first_share) {
  const double reports = std::max(1 / first_share, 1.0);
  std::vector<double> rungs;
  for (const double share : {0.01, 0.025, 0.065, 0.16, 0.4, 0.7}) {
    const double rung = std::max(std::floor(share * reports + 0.499), 1.0) / reports;
    if (!reaches(rung, 1) && (rungs.empty() || rung > rungs.back())) rungs.push_back(rung);
  }
  rungs.push_back(1);
  return rungs;
}

bool Ascent::advance(const std::vector<double>& rungs, double share, Losses losses,
                     bool takes_best) {
  if (takes_best && losses_) losses = std::min(losses, *losses_);
  const std::size_t readings = course_.readings.size();
  while (course_.rungs_passed() < rungs.size() && reaches(share, rungs[course_.rungs_passed()])) {
    const std::size_t rung = course_.rungs_passed();
    if (losses_) {
      const double part = std::clamp((rungs[rung] - share_) / (share - share_), 0.0, 1.0);
      course_.readings.push_back(interpolate(*losses_, losses, part));
    } else if (rung + 1 < rungs.size() && reaches(share, rungs[rung + 1])) {
      ++course_.first_rung;
    } else {
      course_.readings.push_back(losses);
    }
  }
  share_ = share;
  losses_ = std::move(losses);
  return course_.readings.size() > readings;
}

}  // namespace hpsweep

#pragma once

#include <algorithm>
#include <cmath>

#include "sweep/config/budget.hpp"
#include "sweep/history/jobs.hpp"

namespace hpsweep {

// Where a sweep's budget stands. A job is charged for all that it holds, busy or not, as SLURM
// does.
class Spending {
 public:
  // `now` is in Unix seconds. For a sweep that no job is at work on, pass jobs.latest_time().
  Spending(const Budget& budget, const Jobs& jobs, double now)
      : whole_(budget.seconds),
        rate_(in_unit(jobs.held(), budget.unit)),
        spent_(in_unit(jobs.used(), budget.unit) +
               rate_ * std::max(0.0, now - jobs.latest_time())) {}

  // In the budget's unit.
  [[nodiscard]] double spent() const { return spent_; }
  [[nodiscard]] double share() const { return spent_ / whole_; }
  // How long the rest lasts with the present jobs, and how long the whole budget would.
  [[nodiscard]] double seconds_left() const { return lasts(whole_ - spent_); }
  [[nodiscard]] double seconds_in_all() const { return lasts(whole_); }

 private:
  static double in_unit(const Resources& amount, Budget::Unit unit) {
    using enum Budget::Unit;
    return unit == gpus ? amount.gpus : unit == cores ? amount.cores : amount.time;
  }
  [[nodiscard]] double lasts(double amount) const { return rate_ > 0 ? amount / rate_ : INFINITY; }

  double whole_, rate_, spent_;
};

}  // namespace hpsweep

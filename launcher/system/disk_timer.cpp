#include "launcher/system/disk_timer.hpp"

#include <algorithm>
#include <utility>

#include "core/base/duration.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t enough_samples = 21;

}  // namespace

DiskTimer::Access::Access(DiskTimer& timer) : timer_(timer) {
  const std::lock_guard lock(timer_.mutex_);
  began_ = timer_.under_way_.insert(steady_seconds());
}

DiskTimer::Access::~Access() {
  const std::lock_guard lock(timer_.mutex_);
  const double seconds = steady_seconds() - *began_;
  timer_.under_way_.erase(began_);
  timer_.longest_ = std::max(timer_.longest_, seconds);
  if (timer_.samples_.size() < enough_samples) timer_.samples_.push_back(seconds);
}

double DiskTimer::take_longest() {
  const std::lock_guard lock(mutex_);
  const double so_far = under_way_.empty() ? 0 : steady_seconds() - *under_way_.begin();
  return std::max(std::exchange(longest_, 0), so_far);
}

std::optional<double> DiskTimer::take_median() {
  const std::lock_guard lock(mutex_);
  if (samples_.size() < enough_samples) return std::nullopt;
  std::vector<double> samples = std::exchange(samples_, {});
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace hpsweep

#include "sweep/policy/search/parzen.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sweep/policy/numerics/normal.hpp"

namespace hpsweep {
namespace {

// The area under exp(-(x - centre)^2 / (2 deviation^2)) between 0 and 1.
double area_inside(double centre, double deviation) {
  const double scale = deviation * std::numbers::sqrt2;
  return scale / (2 * std::numbers::inv_sqrtpi) *
         (std::erf((1 - centre) / scale) + std::erf(centre / scale));
}

}  // namespace

Parzen::Parzen(const std::vector<Axis>& axes, std::vector<Kernel> kernels,
               std::vector<Width> widths)
    : axes_(axes),
      kernels_(std::move(kernels)),
      widths_(std::move(widths)),
      centres_(axes_.size() * kernels_.size()),
      peaks_(centres_.size()),
      steepness_(centres_.size()) {
  for (const Kernel& kernel : kernels_) total_weight_ += kernel.weight;
  for (const Kernel& kernel : kernels_) {
    log_weights_.push_back(std::log(kernel.weight / total_weight_));
  }
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const double blur = widths_[axis].blur;
    const double own_share = std::log(blur + (1 - blur) * static_cast<double>(axes_[axis].cells));
    const double drop = own_share - std::log(blur);
    for (std::size_t k = 0; k < kernels_.size(); ++k) {
      const Point* centre = kernels_[k].centre;
      if (!centre || std::isnan((*centre)[axis])) continue;
      const std::size_t at = axis * kernels_.size() + k;
      centres_[at] = (*centre)[axis];
      const bool ordered = axes_[axis].ordered;
      const double deviation = std::max(widths_[axis].deviation, kernels_[k].least_deviation);
      peaks_[at] = ordered ? -std::log(area_inside(centres_[at], deviation)) : own_share;
      steepness_[at] = ordered ? 0.5 / (deviation * deviation) : drop;
    }
  }
}

Point Parzen::draw(Random& random) const {
  auto kernel = kernels_.begin();
  double left = random.uniform() * total_weight_;
  for (; kernel + 1 != kernels_.end() && left >= kernel->weight; ++kernel) left -= kernel->weight;

  Point point(axes_.size());
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const double centre = kernel->centre ? (*kernel->centre)[axis] : std::nan("");
    if (std::isnan(centre)) {
      point[axis] = random.uniform();
    } else if (!axes_[axis].ordered) {
      point[axis] = random.uniform() < widths_[axis].blur ? random.uniform() : centre;
    } else {
      const double deviation = std::max(widths_[axis].deviation, kernel->least_deviation);
      do {
        point[axis] = centre + deviation * normal(random);
      } while (point[axis] < 0 || point[axis] > 1);
    }
  }
  return point;
}

double Parzen::log_density(const Point& point) const {
  std::vector<double> terms = log_weights_;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    if (std::isnan(point[axis])) continue;
    const bool ordered = axes_[axis].ordered;
    for (std::size_t k = 0, at = axis * terms.size(); k < terms.size(); ++k, ++at) {
      const double gap = point[axis] - centres_[at];
      terms[k] += peaks_[at] - steepness_[at] * (ordered ? gap * gap : gap != 0);
    }
  }
  const double largest = std::ranges::max(terms);
  double sum = 0;
  for (const double term : terms) {
    if (term > largest - 20) sum += std::exp(term - largest);
  }
  return largest + std::log(sum);
}

}  // namespace hpsweep

#include "sweep/search/gaussian.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hpsweep {
namespace {

using Vector = AdaptiveGaussian::Vector;

double dot(const Vector& a, const Vector& b, std::size_t count) {
  return std::inner_product(a.data(), a.data() + count, b.data(), 0.0);
}

double squared_norm(const Vector& a) { return dot(a, a, a.size()); }

// The names are those of Hansen's tutorial.
struct Rates {
  Rates(double n, double mass)
      : mu_eff(mass),
        c_sigma((mass + 2) / (n + mass + 5)),
        d_sigma(1 + 2 * std::max(0.0, std::sqrt((mass - 1) / (n + 1)) - 1) + c_sigma),
        c_c((4 + mass / n) / (n + 4 + 2 * mass / n)),
        c_1(2 / (std::pow(n + 1.3, 2) + mass)),
        c_mu(std::min(1 - c_1, 2 * (mass - 1.75 + 1 / mass) / (std::pow(n + 2, 2) + mass))),
        negative_total(
            std::min({1 + c_1 / c_mu, 1 + 2 * mass / (mass + 2), (1 - c_1 - c_mu) / (n * c_mu)})) {}

  double mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu;
  double negative_total;  // The most that keeps the covariance positive definite.
};

void advance(Vector& path, const Vector& step, double rate, double mass) {
  const double gain = std::sqrt(rate * (2 - rate) * mass);
  for (std::size_t i = 0; i < path.size(); ++i) path[i] = (1 - rate) * path[i] + gain * step[i];
}

}  // namespace

std::vector<double> parent_weights(std::size_t parents) {
  std::vector<double> weights(parents);
  for (std::size_t i = 0; i < parents; ++i) weights[i] = std::log((parents + 0.5) / (i + 1.0));
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
  return weights;
}

AdaptiveGaussian::AdaptiveGaussian(Vector mean, const Vector& deviations, Vector floors)
    : mean_(std::move(mean)),
      floors_(std::move(floors)),
      sigma_path_(mean_.size()),
      covariance_path_(mean_.size()) {
  for (std::size_t i = 0; i < mean_.size(); ++i) {
    covariance_.emplace_back(i + 1)[i] = std::pow(std::max(deviations[i], floors_[i]), 2);
  }
  factorise();
}

Vector AdaptiveGaussian::draw(Random& random) const {
  Vector noise(mean_.size()), point = mean_;
  for (std::size_t i = 0; i < point.size(); ++i) {
    noise[i] = normal(random);
    point[i] += sigma_ * dot(factor_[i], noise, i + 1);
  }
  return point;
}

void AdaptiveGaussian::update(const std::vector<Vector>& ranked, std::size_t parents) {
  if (mean_.empty()) return;
  const auto n = static_cast<double>(mean_.size());
  const Vector weights = parent_weights(parents);
  const Rates rates(n, 1 / squared_norm(weights));
  const auto step_to = [&](Vector point) {
    for (std::size_t i = 0; i < point.size(); ++i) point[i] = (point[i] - mean_[i]) / sigma_;
    return point;
  };

  const double kept = 1 - rates.c_1 - rates.c_mu * (1 - rates.negative_total);
  for (Vector& row : covariance_) {
    for (double& entry : row) entry *= kept;
  }
  Vector shift(mean_.size());
  // A rounded, late or given point can lie far out, and is drawn in to a likely distance.
  const double longest = std::sqrt(n) + 2 * n / (n + 2);
  for (std::size_t k = 0; k < parents; ++k) {
    const Vector step = step_to(ranked[k]);
    const double scale = longest / std::max(longest, std::sqrt(squared_norm(whiten(step))));
    for (std::size_t i = 0; i < shift.size(); ++i) shift[i] += weights[k] * scale * step[i];
    add_outer_product(step, rates.c_mu * weights[k] * scale * scale);
  }
  const auto demerit = [&](std::size_t k) { return std::log((k + 1.0) / (parents + 0.5)); };
  double demerits = 0;
  for (std::size_t k = parents; k < ranked.size(); ++k) demerits += demerit(k);
  for (std::size_t k = parents; k < ranked.size(); ++k) {
    const Vector step = step_to(ranked[k]);
    const double weight = rates.negative_total * demerit(k) / demerits;
    add_outer_product(step, -rates.c_mu * weight * n / (squared_norm(whiten(step)) + 1e-12));
  }

  advance(sigma_path_, whiten(shift), rates.c_sigma, rates.mu_eff);
  const double expected_length = std::sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n));
  const double pace = std::sqrt(squared_norm(sigma_path_)) / expected_length;
  const double warmed_up = std::sqrt(1 - std::pow(1 - rates.c_sigma, 2 * ++generations_));
  // While the step size is far too small, the path would stretch the covariance instead.
  const bool racing = pace / warmed_up >= 1.4 + 2 / (n + 1);
  advance(covariance_path_, shift, rates.c_c, racing ? 0 : rates.mu_eff);
  add_outer_product(covariance_path_, rates.c_1);

  for (std::size_t i = 0; i < mean_.size(); ++i) mean_[i] += sigma_ * shift[i];
  sigma_ *= std::exp(std::min(1.0, rates.c_sigma / rates.d_sigma * (pace - 1)));
  for (std::size_t i = 0; i < mean_.size(); ++i) {
    covariance_[i][i] = std::max(covariance_[i][i], std::pow(floors_[i] / sigma_, 2));
  }
  // With many axes the covariance hardly moves, and factorising takes n^3 steps.
  unfactored_change_ += rates.c_1 + rates.c_mu;
  if (unfactored_change_ > 0.1 / n) factorise();
}

double AdaptiveGaussian::deviation(std::size_t axis) const {
  return sigma_ * std::sqrt(covariance_[axis][axis]);
}

bool AdaptiveGaussian::exhausted() const {
  bool settled = false;
  for (std::size_t i = 0; i < mean_.size(); ++i) {
    if (floors_[i] > 0) continue;
    if (deviation(i) > 1e-8) return singular_;
    settled = true;
  }
  return settled || singular_;
}

Vector AdaptiveGaussian::whiten(Vector step) const {
  for (std::size_t i = 0; i < step.size(); ++i) {
    step[i] = (step[i] - dot(factor_[i], step, i)) / factor_[i][i];
  }
  return step;
}

void AdaptiveGaussian::add_outer_product(const Vector& step, double weight) {
  for (std::size_t i = 0; i < step.size(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) covariance_[i][j] += weight * step[i] * step[j];
  }
}

void AdaptiveGaussian::factorise() {
  Triangle factor = covariance_;
  for (std::size_t i = 0; i < factor.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      factor[i][j] = (factor[i][j] - dot(factor[i], factor[j], j)) / factor[j][j];
    }
    const double pivot = factor[i][i] - dot(factor[i], factor[i], i);
    singular_ = !(pivot > 1e-14 * covariance_[i][i]);
    if (singular_) return;
    factor[i][i] = std::sqrt(pivot);
  }
  factor_ = std::move(factor);
  unfactored_change_ = 0;
}

}  // namespace hpsweep

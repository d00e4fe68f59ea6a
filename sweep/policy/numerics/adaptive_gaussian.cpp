#include "sweep/policy/numerics/adaptive_gaussian.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "sweep/policy/numerics/normal.hpp"

namespace hpsweep {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

VectorXd as_vector(const std::vector<double>& values) {
  return VectorXd::Map(values.data(), std::ssize(values));
}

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

void advance(VectorXd& path, const VectorXd& step, double rate, double mass) {
  path = (1 - rate) * path + std::sqrt(rate * (2 - rate) * mass) * step;
}

}  // namespace

struct AdaptiveGaussian::State {
  [[nodiscard]] VectorXd whiten(const VectorXd& step) const {
    return factor.triangularView<Eigen::Lower>().solve(step);
  }

  void add_outer_product(const VectorXd& step, double weight) {
    covariance.noalias() += weight * step * step.transpose();
  }

  void factorise() {
    const Eigen::LLT<MatrixXd> cholesky(covariance);
    const Eigen::ArrayXd pivots = cholesky.matrixLLT().diagonal().array().square();
    singular = cholesky.info() != Eigen::Success ||
               !(pivots > 1e-14 * covariance.diagonal().array()).all();
    if (singular) return;
    factor = cholesky.matrixL();
    unfactored_change = 0;
  }

  VectorXd mean, floors, sigma_path, covariance_path;
  MatrixXd covariance, factor;
  double sigma = 1, unfactored_change = 0;
  int generations = 0;
  bool singular = false;
};

std::vector<double> parent_weights(std::size_t parents) {
  std::vector<double> weights(parents);
  for (std::size_t i = 0; i < parents; ++i) weights[i] = std::log((parents + 0.5) / (i + 1.0));
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
  return weights;
}

AdaptiveGaussian::AdaptiveGaussian(const Vector& mean, const Vector& deviations,
                                   const Vector& floors)
    : state_(std::make_unique<State>()) {
  State& s = *state_;
  s.mean = as_vector(mean);
  s.floors = as_vector(floors);
  s.sigma_path = s.covariance_path = VectorXd::Zero(s.mean.size());
  s.covariance = as_vector(deviations).cwiseMax(s.floors).cwiseAbs2().asDiagonal();
  s.factorise();
}

AdaptiveGaussian::~AdaptiveGaussian() = default;

AdaptiveGaussian::Vector AdaptiveGaussian::draw(Random& random) const {
  VectorXd noise(state_->mean.size());
  for (double& x : noise) x = state_->sigma * normal(random);
  const VectorXd point = state_->mean + state_->factor * noise;
  return {point.begin(), point.end()};
}

void AdaptiveGaussian::update(const std::vector<Vector>& ranked, std::size_t parents) {
  State& s = *state_;
  if (s.mean.size() == 0) return;
  const auto n = static_cast<double>(s.mean.size());
  const Vector weights = parent_weights(parents);
  const Rates rates(n, 1 / as_vector(weights).squaredNorm());
  const auto step_to = [&](const Vector& point) -> VectorXd {
    return (as_vector(point) - s.mean) / s.sigma;
  };

  s.covariance *= 1 - rates.c_1 - rates.c_mu * (1 - rates.negative_total);
  VectorXd shift = VectorXd::Zero(s.mean.size());
  // A rounded, late or given point can lie far out, and is drawn in to a likely distance.
  const double longest = std::sqrt(n) + 2 * n / (n + 2);
  for (std::size_t k = 0; k < parents; ++k) {
    VectorXd step = step_to(ranked[k]);
    step *= longest / std::max(longest, s.whiten(step).norm());
    shift += weights[k] * step;
    s.add_outer_product(step, rates.c_mu * weights[k]);
  }
  const auto demerit = [&](std::size_t k) { return std::log((k + 1.0) / (parents + 0.5)); };
  double demerits = 0;
  for (std::size_t k = parents; k < ranked.size(); ++k) demerits += demerit(k);
  for (std::size_t k = parents; k < ranked.size(); ++k) {
    const VectorXd step = step_to(ranked[k]);
    const double weight = rates.negative_total * demerit(k) / demerits;
    s.add_outer_product(step, -rates.c_mu * weight * n / (s.whiten(step).squaredNorm() + 1e-12));
  }

  advance(s.sigma_path, s.whiten(shift), rates.c_sigma, rates.mu_eff);
  const double expected_length = std::sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n));
  const double pace = s.sigma_path.norm() / expected_length;
  const double warmed_up = std::sqrt(1 - std::pow(1 - rates.c_sigma, 2 * ++s.generations));
  // While the step size is far too small, the path would stretch the covariance instead.
  const bool racing = pace / warmed_up >= 1.4 + 2 / (n + 1);
  advance(s.covariance_path, shift, rates.c_c, racing ? 0 : rates.mu_eff);
  s.add_outer_product(s.covariance_path, rates.c_1);

  s.mean += s.sigma * shift;
  s.sigma *= std::exp(std::min(1.0, rates.c_sigma / rates.d_sigma * (pace - 1)));
  s.covariance.diagonal() = s.covariance.diagonal().cwiseMax((s.floors / s.sigma).cwiseAbs2());
  // With many axes the covariance hardly moves, and factorising takes n^3 steps.
  s.unfactored_change += rates.c_1 + rates.c_mu;
  if (s.unfactored_change > 0.1 / n) s.factorise();
}

double AdaptiveGaussian::mean(std::size_t axis) const {
  return state_->mean[static_cast<Eigen::Index>(axis)];
}

double AdaptiveGaussian::deviation(std::size_t axis) const {
  return state_->sigma * std::sqrt(state_->covariance.diagonal()[static_cast<Eigen::Index>(axis)]);
}

bool AdaptiveGaussian::exhausted() const {
  bool settled = false;
  for (Eigen::Index axis = 0; axis < state_->floors.size(); ++axis) {
    if (state_->floors[axis] > 0) continue;
    if (deviation(axis) > 1e-8) return state_->singular;
    settled = true;
  }
  return settled || state_->singular;
}

}  // namespace hpsweep

#include <Eigen/Cholesky>

#include "sweep/policy/numerics/kernel.hpp"

namespace hpsweep::gp {
namespace {

constexpr int most_fit_steps = 25;

// The inverse of the covariance's Cholesky factor.
MatrixXd whitening_of(const MatrixXd& covariance) {
  const Eigen::LLT<MatrixXd> cholesky(covariance);
  MatrixXd whitening = MatrixXd::Identity(covariance.rows(), covariance.rows());
  cholesky.matrixL().solveInPlace(whitening);
  return whitening;
}

// The constant mean that explains the values best, and the weight of each value's kernel.
struct Regression {
  Regression(const MatrixXd& whitening, const VectorXd& values) {
    const VectorXd ones = whitening.rowwise().sum(), white = whitening * values;
    mean = ones.dot(white) / ones.squaredNorm();
    const VectorXd residual = white - mean * ones;
    misfit = residual.squaredNorm() / 2;
    weights = whitening.transpose() * residual;
  }

  double mean = 0, misfit = 0;
  VectorXd weights;
};

// The negative logarithm of the hyperparameters' posterior density.
class Evidence {
 public:
  explicit Evidence(const GaussianProcess::Data& data)
      : values_(data.values),
        count_(std::ssize(values_)),
        axes_(std::ssize(data.ordered)),
        gaps_(count_ * (count_ - 1) / 2, axes_),
        prior_mean_(axes_ + extras),
        prior_deviation_(axes_ + extras) {
    const MatrixXd rows = as_rows(data.inputs, data.ordered);
    for (Index axis = 0; axis < axes_; ++axis) {
      for (Index row = 1; row < count_; ++row) {
        squared_gaps(&rows(0, axis), rows(row, axis), data.ordered[axis],
                     {&gaps_(first_pair(row), axis), row});
      }
      // Length scales grow with the root of the dimension (Hvarfner, arXiv:2402.02229).
      prior_mean_[axis] = std::log(axes_) / 2 - (data.ordered[axis] ? 1.5 : 0.5);
      prior_deviation_[axis] = 1;
    }
    prior_mean_.tail(extras) << 0, 0, -6, 1;
    prior_deviation_.tail(extras) << 1.5, 1.5, 3, 2;
  }

  [[nodiscard]] const VectorXd& start() const { return prior_mean_; }
  // Ties at the least value would draw the warp's offset to 0 without end.
  [[nodiscard]] VectorXd bounded(const VectorXd& logs) const {
    return logs.cwiseMax(prior_mean_ - 4 * prior_deviation_)
        .cwiseMin(prior_mean_ + 4 * prior_deviation_);
  }

  double operator()(const VectorXd& logs, VectorXd& gradient) const {
    const Kernel kernel(logs);
    ArrayXd s = ArrayXd::Zero(gaps_.rows()), additive = s;
    Eigen::ArrayXXd terms(gaps_.rows(), axes_);
    for (Index axis = 0; axis < axes_; ++axis) {
      s += kernel.stretch[axis] * gaps_.col(axis);
      terms.col(axis) = 1 / (1 + kernel.stretch[axis] / 6 * gaps_.col(axis));
      additive += kernel.per_axis * terms.col(axis);
    }
    s = s.sqrt();
    const ArrayXd decay = kernel.joint * (-s).exp(), joint = (1 + s + s * s * (1.0 / 3)) * decay;

    MatrixXd covariance = MatrixXd::Zero(count_, count_);
    for (Index row = 0; row < count_; ++row) {
      covariance.row(row).head(row) = (joint + additive).segment(first_pair(row), row).transpose();
      covariance(row, row) = kernel.variance * (1 + jitter) + kernel.noise;
    }
    const MatrixXd whitening = whitening_of(covariance);
    const auto [values, log_slope] = warp_with(logs[axes_ + warp_offset]);
    const Regression regression(whitening, values);

    // How the cost changes with each entry of the covariance, doubled.
    MatrixXd effect = whitening.transpose() * whitening;
    ArrayXd pair_effect(gaps_.rows());
    for (Index row = 0; row < count_; ++row) {
      effect.col(row) -= regression.weights[row] * regression.weights;
      pair_effect.segment(first_pair(row), row) = effect.col(row).head(row);
    }
    const double diagonal_effect = effect.trace() / 2;
    const ArrayXd joint_effect = pair_effect * (1 + s) * decay;
    const ArrayXd deviations = (logs - prior_mean_).array() / prior_deviation_.array();
    gradient = deviations / prior_deviation_.array();
    for (Index axis = 0; axis < axes_; ++axis) {
      const auto by_gap = joint_effect + kernel.per_axis * pair_effect * terms.col(axis).square();
      gradient[axis] += kernel.stretch[axis] / 3 * (by_gap * gaps_.col(axis)).sum();
    }
    gradient[axes_ + joint_variance] +=
        (pair_effect * joint).sum() + diagonal_effect * kernel.joint;
    gradient[axes_ + additive_variance] +=
        (pair_effect * additive).sum() + diagonal_effect * (kernel.variance - kernel.joint);
    gradient[axes_ + noise_variance] += diagonal_effect * kernel.noise;
    constexpr double nudge = 1e-5;
    const auto [nudged, nudged_slope] = warp_with(logs[axes_ + warp_offset] + nudge);
    gradient[axes_ + warp_offset] +=
        (regression.weights.dot(nudged - values) - nudged_slope + log_slope) / nudge;

    return regression.misfit - whitening.diagonal().array().log().sum() - log_slope +
           deviations.square().sum() / 2;
  }

 private:
  static Index first_pair(Index row) { return row * (row - 1) / 2; }

  [[nodiscard]] std::pair<VectorXd, double> warp_with(double log_offset) const {
    const Warp warp(values_, std::exp(log_offset));
    double log_slope = 0;
    for (const double value : values_) log_slope += warp.log_slope(value);
    return {warped(warp, values_), log_slope};
  }

  const std::vector<double>& values_;
  Index count_, axes_;
  Eigen::ArrayXXd gaps_;  // Squared. A row for each pair of inputs, and a column for each axis.
  VectorXd prior_mean_, prior_deviation_;
};

// BFGS, with backtracking.
VectorXd minimize(const Evidence& evidence) {
  VectorXd at = evidence.start(), gradient, next_gradient;
  double cost = evidence(at, gradient);
  MatrixXd inverse_hessian = MatrixXd::Identity(at.size(), at.size());
  for (int steps = 0; steps < most_fit_steps; ++steps) {
    VectorXd step = inverse_hessian * gradient;
    step /= -std::max(1.0, step.lpNorm<Eigen::Infinity>() / 2);
    double gain = 0;
    for (int halvings = 0; halvings < 5 && !(gain > 0); ++halvings) {
      step = evidence.bounded(at + (halvings > 0 ? 0.3 : 1) * step) - at;
      gain = cost - evidence(at + step, next_gradient);
    }
    if (!(gain > 0)) break;
    at += step;
    cost -= gain;
    if (gain < 0.01) break;

    const VectorXd change = next_gradient - gradient;
    gradient = next_gradient;
    const double curvature = step.dot(change);
    if (curvature < 1e-10) continue;
    if (steps == 0) inverse_hessian *= std::max(0.2, curvature / change.squaredNorm());
    const VectorXd mapped = inverse_hessian * change;
    const VectorXd along = (1 + change.dot(mapped) / curvature) * step - mapped;
    for (Index i = 0; i < at.size(); ++i) {
      inverse_hessian.col(i) += (step[i] * along - mapped[i] * step) / curvature;
    }
  }
  return at;
}

}  // namespace

}  // namespace hpsweep::gp

namespace hpsweep {

GaussianProcess::Hyperparameters GaussianProcess::fit(const Data& data) {
  const Eigen::VectorXd logs = gp::minimize(gp::Evidence(data));
  return {logs.begin(), logs.end()};
}

}  // namespace hpsweep

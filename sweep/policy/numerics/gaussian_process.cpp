#include "sweep/policy/numerics/gaussian_process.hpp"

#include <Eigen/Cholesky>

#include "sweep/policy/numerics/kernel.hpp"

namespace hpsweep {

using namespace gp;  // NOLINT(google-build-using-namespace)

struct GaussianProcess::Posterior {
  Kernel kernel;
  std::vector<bool> ordered;
  MatrixXd rows;  // Those of the data, and then the pending ones.
  Eigen::LLT<MatrixXd> cholesky;
  double mean = 0;
  VectorXd weights;  // 0 for the pending rows.
};

GaussianProcess::GaussianProcess(const Data& data, const Hyperparameters& hyperparameters,
                                 const std::vector<Input>& pending, FarAway far_away)
    : warp_(data.values, std::exp(hyperparameters[data.ordered.size() + warp_offset])) {
  std::vector<Input> inputs = data.inputs;
  inputs.insert(inputs.end(), pending.begin(), pending.end());
  Posterior posterior{Kernel(VectorXd::Map(hyperparameters.data(), std::ssize(hyperparameters))),
                      data.ordered, as_rows(inputs, data.ordered)};
  const Index known = std::ssize(data.values), all = std::ssize(inputs);
  MatrixXd noisy = posterior.kernel.between(posterior.rows, posterior.rows, data.ordered);
  noisy.diagonal().array() += jitter * posterior.kernel.variance;
  noisy.diagonal().head(known).array() += posterior.kernel.noise;
  posterior.cholesky.compute(noisy);

  // The factor's first rows are those of the data alone.
  const MatrixXd factor = posterior.cholesky.matrixLLT().topLeftCorner(known, known);
  const VectorXd values = warped(warp_, data.values);
  MatrixXd solved(known, 2);
  solved << VectorXd::Ones(known), values;
  factor.triangularView<Eigen::Lower>().solveInPlace(solved);
  factor.transpose().triangularView<Eigen::Upper>().solveInPlace(solved);
  posterior.mean =
      far_away == FarAway::worst ? values.maxCoeff() : solved.col(1).sum() / solved.col(0).sum();
  posterior.weights = VectorXd::Zero(all);
  posterior.weights.head(known) = solved.col(1) - posterior.mean * solved.col(0);
  posterior_ = std::make_shared<Posterior>(std::move(posterior));
}

std::vector<double> GaussianProcess::means(const std::vector<Input>& inputs) const {
  const auto& [kernel, ordered, rows, cholesky, mean, weights] = *posterior_;
  const VectorXd shifts =
      kernel.between(rows, as_rows(inputs, ordered), ordered).transpose() * weights;
  std::vector<double> result(shifts.begin(), shifts.end());
  for (double& value : result) value += mean;
  return result;
}

std::vector<GaussianProcess::Prediction> GaussianProcess::predict(
    const std::vector<Input>& inputs) const {
  if (inputs.empty()) return {};
  const auto& [kernel, ordered, rows, cholesky, mean, weights] = *posterior_;
  MatrixXd covariance = kernel.between(rows, as_rows(inputs, ordered), ordered);
  std::vector<Prediction> predictions(inputs.size());
  for (Index i = 0; i < covariance.cols(); ++i) {
    predictions[i].mean = mean + covariance.col(i).dot(weights);
  }
  cholesky.matrixL().solveInPlace(covariance);
  for (Index i = 0; i < covariance.cols(); ++i) {
    const double variance = kernel.variance - covariance.col(i).squaredNorm();
    predictions[i].deviation = std::sqrt(std::max(variance, 1e-14));
  }
  return predictions;
}

}  // namespace hpsweep

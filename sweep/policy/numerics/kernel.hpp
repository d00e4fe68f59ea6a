#pragma once

#include <Eigen/Core>
#include <cmath>

#include "sweep/policy/numerics/gaussian_process.hpp"

// What fitting a Gaussian process and predicting with one have in common.
namespace hpsweep::gp {

using Eigen::ArrayXd;
using Eigen::ArrayXXd;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

// The places of the hyperparameters that follow the length scales.
enum Extra : Index { joint_variance, additive_variance, noise_variance, warp_offset, extras };

inline constexpr double jitter =
    1e-8;  // Times the kernel's variance. It keeps the matrix factorisable.

// An inactive number is in the middle, and an inactive choice is an option of its own.
inline void set_row(MatrixXd& rows, Index row, const GaussianProcess::Input& input,
                    const std::vector<bool>& ordered) {
  for (Index axis = 0; axis < rows.cols(); ++axis) {
    const double x = input[axis];
    rows(row, axis) = !std::isnan(x) ? x : ordered[axis] ? 0.5 : -1;
  }
}

inline MatrixXd as_rows(const std::vector<GaussianProcess::Input>& inputs,
                        const std::vector<bool>& ordered) {
  MatrixXd rows(inputs.size(), ordered.size());
  for (Index row = 0; row < rows.rows(); ++row) set_row(rows, row, inputs[row], ordered);
  return rows;
}

// From one coordinate to that of each row.
inline void squared_gaps(const double* others, double x, bool ordered, Eigen::Map<ArrayXd> gaps) {
  gaps = (Eigen::Map<const ArrayXd>(others, gaps.size()) - x).square();
  if (!ordered) gaps = (gaps * 1e30).min(1.0);
}

// The Matérn 5/2 of s, the distance in length scales times the root of 5.
template <class Array>
Array matern(const Array& s) {
  return (1 + s + s * s * (1.0 / 3)) * (-s).exp();
}

// The term of a single axis is a Cauchy kernel of the Matérn's curvature, which needs no
// exponential.
struct Kernel {
  explicit Kernel(const VectorXd& logs)
      : axes(logs.size() - extras),
        stretch(5 * (-2 * logs.head(axes).array()).exp()),
        joint(std::exp(logs[axes + joint_variance])),
        per_axis(std::exp(logs[axes + additive_variance]) / static_cast<double>(axes)),
        noise(std::exp(logs[axes + noise_variance])),
        variance(joint + per_axis * static_cast<double>(axes)) {}

  // A column for each row of `to`.
  [[nodiscard]] MatrixXd between(const MatrixXd& from, const MatrixXd& to,
                                 const std::vector<bool>& ordered) const {
    MatrixXd covariance = MatrixXd::Zero(from.rows(), to.rows());
    ArrayXd gaps(from.rows()), s(from.rows());
    for (Index column = 0; column < to.rows(); ++column) {
      s.setZero();
      for (Index axis = 0; axis < axes; ++axis) {
        squared_gaps(&from(0, axis), to(column, axis), ordered[axis], {gaps.data(), gaps.size()});
        s += stretch[axis] * gaps;
        covariance.col(column).array() += per_axis / (1 + stretch[axis] / 6 * gaps);
      }
      s = s.sqrt();
      covariance.col(column).array() += joint * matern(s);
    }
    return covariance;
  }

  Index axes;
  ArrayXd stretch;
  double joint, per_axis, noise, variance;
};

inline VectorXd warped(const Warp& warp, const std::vector<double>& values) {
  VectorXd result(values.size());
  for (Index i = 0; i < result.size(); ++i) result[i] = warp.apply(values[i]);
  return result;
}

}  // namespace hpsweep::gp

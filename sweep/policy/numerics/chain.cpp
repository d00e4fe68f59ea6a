#include "sweep/policy/numerics/chain.hpp"

#include <Eigen/Cholesky>
#include <algorithm>

#include "sweep/policy/numerics/kernel.hpp"

namespace hpsweep::gp {
namespace {

// The priors, on the scale of LossScale. A step tends to be a share of the step before.
constexpr double persistence = 0.5;
// The variances of the regression's constant and of its factor for the level, in those of the
// noise.
constexpr double constant_variance = 1.5, level_variance = 0.3;
constexpr double first_rung_variance = 0.25, later_rung_variance = 0.0625, prior_count = 2.5;
constexpr double most_explained = 0.99;
// Curves that are ahead vary more, since the scale is finer there.
constexpr double variance_by_level = -0.6;

struct Normal {
  double mean, deviation;
};

Normal chain_prior(const std::vector<bool>& ordered, std::size_t index) {
  if (index >= ordered.size()) return {index == ordered.size() ? 3 : 1.5, 1.5};
  return {std::log(ordered.size()) / 2 - (ordered[index] ? 1.6 : 0.9), 0.7};
}

double step_to(const std::vector<double>& levels, std::size_t rung) {
  return rung == 0 ? 0 : levels[rung] - levels[rung - 1];
}

MatrixXd rows_of(const std::vector<Chain::Curve>& curves, const std::vector<bool>& ordered) {
  MatrixXd rows(curves.size(), ordered.size());
  for (Index row = 0; row < rows.rows(); ++row) set_row(rows, row, curves[row].input, ordered);
  return rows;
}

}  // namespace

struct Matern {
  Matern(const std::vector<bool>& kinds, const Chain::Hyperparameters& logs)
      : ordered(kinds), stretch(5 * (-2 * ArrayXd::Map(logs.data(), std::ssize(kinds))).exp()) {}

  // The argument of matern(), with a column for each row of `to`.
  [[nodiscard]] ArrayXXd distances(const MatrixXd& from, const MatrixXd& to) const {
    ArrayXXd squares = ArrayXXd::Zero(from.rows(), to.rows());
    ArrayXd gaps(from.rows());
    for (Index column = 0; from.rows() > 0 && column < to.rows(); ++column) {
      for (Index axis = 0; axis < stretch.size(); ++axis) {
        squared_gaps(&from(0, axis), to(column, axis), ordered[axis], {gaps.data(), gaps.size()});
        squares.col(column) += stretch[axis] * gaps;
      }
    }
    return squares.sqrt();
  }
  [[nodiscard]] MatrixXd between(const MatrixXd& from, const MatrixXd& to) const {
    return matern(distances(from, to));
  }

  std::vector<bool> ordered;
  ArrayXd stretch;
};

// The Gaussian process of one rung. Its scale is integrated out, under a prior that is worth
// prior_count results.
struct Link {
  Link(const Chain::Data& data, std::size_t rung, const Matern& kernel, double logit,
       double expected_variance)
      : is_first(rung == 0), explained(most_explained / (1 + std::exp(-logit))) {
    const std::vector<std::size_t>& members = data.members[rung];
    const Index count = std::ssize(members);
    rows.resize(count, std::ssize(data.ordered));
    VectorXd targets(count);
    levels = steps = VectorXd::Zero(count);
    for (Index i = 0; i < count; ++i) {
      const Chain::Curve& curve = data.curves[members[i]];
      set_row(rows, i, curve.input, data.ordered);
      if (!is_first) levels[i] = curve.levels[rung - 1], steps[i] = step_to(curve.levels, rung - 1);
      targets[i] = curve.levels[rung] - levels[i] - persistence * steps[i];
    }
    if (count > 0) {
      mean_level = levels.mean(), mean_step = steps.mean();
      mean_target = is_first ? targets.mean() : 0;
    }
    levels.array() -= mean_level, steps.array() -= mean_step, targets.array() -= mean_target;

    MatrixXd covariance = covariance_with(kernel, rows, levels, steps);
    covariance.diagonal().array() += 1 - explained;
    cholesky.compute(covariance);
    weights = cholesky.solve(targets);
    variance = (prior_count * expected_variance + targets.dot(weights)) /
               (prior_count + static_cast<double>(count));
  }

  // `other_levels` and `other_steps` are less their means.
  [[nodiscard]] MatrixXd covariance_with(const Matern& kernel, const MatrixXd& other_rows,
                                         const VectorXd& other_levels,
                                         const VectorXd& other_steps) const {
    MatrixXd covariance = explained * kernel.between(rows, other_rows);
    for (Index i = 0; !is_first && i < covariance.cols(); ++i) {
      covariance.col(i).array() += constant_variance + steps.array() * other_steps[i] +
                                   levels.array() * (level_variance * other_levels[i]);
    }
    return covariance;
  }

  // Takes curves from the rung before to this one, and returns the variance of each step.
  ArrayXd advance(const Matern& kernel, const MatrixXd& other_rows, VectorXd& level,
                  VectorXd& step) const {
    ArrayXd doubt = ArrayXd::Ones(level.size());
    VectorXd change = (persistence * step).array() + mean_target;
    if (rows.rows() > 0) {
      const VectorXd high = level.array() - mean_level, steep = step.array() - mean_step;
      MatrixXd covariance = covariance_with(kernel, other_rows, high, steep);
      change += covariance.transpose() * weights;
      cholesky.matrixL().solveInPlace(covariance);
      if (!is_first)
        doubt +=
            constant_variance + level_variance * high.array().square() + steep.array().square();
      doubt = (doubt - covariance.colwise().squaredNorm().transpose().array()).max(1e-3) *
              (variance_by_level * high.array().max(-2).min(2)).exp();
    }
    level += change;
    if (!is_first) step = change;
    return variance * doubt;
  }

  // Of the negative logarithm of the evidence, by each length scale and then by this link's logit.
  [[nodiscard]] ArrayXd gradient(const Matern& kernel) const {
    const Index count = rows.rows(), axes = rows.cols();
    ArrayXd gradient = ArrayXd::Zero(axes + 1), gaps(count);
    if (count < 2) return gradient;
    // How the cost changes with each entry of the covariance.
    MatrixXd effect = cholesky.solve(MatrixXd::Identity(count, count));
    for (Index i = 0; i < count; ++i) effect.col(i) -= weights * (weights[i] / variance);
    effect *= explained / 2;
    effect.diagonal().setZero();
    const ArrayXXd s = kernel.distances(rows, rows);
    gradient[axes] = (effect.array() * matern(s)).sum() * (1 - explained / most_explained);
    const ArrayXXd by_gap = effect.array() * (1 + s) * (-s).exp() / 3;
    for (Index axis = 0; axis < axes; ++axis) {
      for (Index i = 0; i < count; ++i) {
        squared_gaps(&rows(0, axis), rows(i, axis), kernel.ordered[axis], {gaps.data(), count});
        gradient[axis] += kernel.stretch[axis] * (by_gap.col(i) * gaps).sum();
      }
    }
    return gradient;
  }

  bool is_first;
  double explained, variance = 0, mean_level = 0, mean_step = 0, mean_target = 0;
  MatrixXd rows;
  VectorXd levels, steps, weights;  // The first two are of the rung before, less their means.
  Eigen::LLT<MatrixXd> cholesky;
};

namespace {

std::vector<Link> links_of(const Chain::Data& data, const Matern& kernel,
                           const Chain::Hyperparameters& logs) {
  std::vector<Link> links;
  for (std::size_t rung = 0; rung < data.members.size(); ++rung) {
    const double expected = rung == 0 ? first_rung_variance
                            : rung == 1
                                ? later_rung_variance
                                : std::lerp(later_rung_variance, links.back().variance, 0.7);
    links.emplace_back(data, rung, kernel, logs[data.ordered.size() + (rung > 0 ? 1 : 0)],
                       expected);
  }
  return links;
}

// How far a surprise at each rung moves the last level, through the links that follow.
std::vector<double> leverages_of(const std::vector<Link>& links) {
  std::vector<double> leverages(links.size());
  double of_level = 1, of_step = 0;
  for (std::size_t rung = links.size(); rung-- > 0;) {
    const Link& link = links[rung];
    leverages[rung] = of_level + (rung > 0 ? of_step : 0);
    of_level += leverages[rung] * level_variance * link.weights.dot(link.levels);
    of_step = leverages[rung] * (persistence + link.weights.dot(link.steps));
  }
  return leverages;
}

}  // namespace
}  // namespace hpsweep::gp

namespace hpsweep {

struct Chain::Posterior {
  gp::Matern kernel;
  std::vector<gp::Link> links;
  std::vector<double> leverages;
};

Chain::Fit::Fit(const std::vector<bool>& ordered)
    : strides_(ordered.size() + 2, 0.4), gradient_(strides_.size()) {
  for (std::size_t i = 0; i < strides_.size(); ++i) at_.push_back(gp::chain_prior(ordered, i).mean);
}

bool Chain::Fit::is_done() const { return steps_ >= 8; }

void Chain::Fit::step(const Data& data) {
  const gp::Matern kernel(data.ordered, at_);
  const Eigen::Index axes = std::ssize(data.ordered);
  Eigen::ArrayXd sum = Eigen::ArrayXd::Zero(axes + 2);
  for (const gp::Link& link : gp::links_of(data, kernel, at_)) {
    const Eigen::ArrayXd part = link.gradient(kernel);
    sum.head(axes) += part.head(axes);
    sum[axes + (link.is_first ? 0 : 1)] += part[axes];
  }
  for (Eigen::Index i = 0; i < sum.size(); ++i) {
    const auto [mean, deviation] = gp::chain_prior(data.ordered, i);
    const double slope = sum[i] + (at_[i] - mean) / (deviation * deviation);
    const double agreement = slope * gradient_[i];
    strides_[i] *= agreement < 0 ? 0.5 : agreement > 0 ? 1.1 : 1;
    if (slope != 0) at_[i] -= std::copysign(strides_[i], slope);
    gradient_[i] = slope;
  }
  ++steps_;
}

Chain::Chain(const Data& data, const Hyperparameters& hyperparameters) {
  Posterior posterior{gp::Matern(data.ordered, hyperparameters)};
  posterior.links = gp::links_of(data, posterior.kernel, hyperparameters);
  posterior.leverages = gp::leverages_of(posterior.links);
  posterior_ = std::make_shared<Posterior>(std::move(posterior));
}

std::vector<Chain::Forecast> Chain::forecast(const std::vector<Curve>& curves) const {
  const auto& [kernel, links, leverages] = *posterior_;
  const Eigen::MatrixXd rows = gp::rows_of(curves, kernel.ordered);
  Eigen::VectorXd levels = Eigen::VectorXd::Zero(rows.rows()), steps = levels;
  std::vector<Forecast> forecasts(curves.size());
  for (std::size_t rung = 0; rung < links.size(); ++rung) {
    const auto has_reached = [rung](const Curve& curve) { return curve.levels.size() > rung; };
    Eigen::ArrayXd variances;
    if (!std::ranges::all_of(curves, has_reached))
      variances = links[rung].advance(kernel, rows, levels, steps);
    for (Eigen::Index i = 0; i < rows.rows(); ++i) {
      if (has_reached(curves[i])) {
        levels[i] = curves[i].levels[rung], steps[i] = gp::step_to(curves[i].levels, rung);
      } else {
        forecasts[i].variances.push_back(leverages[rung] * leverages[rung] * variances[i]);
      }
      forecasts[i].mean = levels[i];
    }
  }
  return forecasts;
}

std::vector<double> Chain::novelty(const std::vector<Curve>& curves,
                                   const std::vector<Input>& others) const {
  const gp::Matern& kernel = posterior_->kernel;
  const Eigen::ArrayXXd nearness =
      kernel.between(gp::rows_of(curves, kernel.ordered), gp::as_rows(others, kernel.ordered));
  const Eigen::ArrayXd logs = (1.001 - nearness.square()).log().rowwise().sum();
  return {logs.begin(), logs.end()};
}

}  // namespace hpsweep

#pragma once

#include <memory>
#include <vector>

#include "sweep/policy/numerics/warp.hpp"

namespace hpsweep {

// Regression on the unit cube. The kernel is a Matérn 5/2 with a length scale for each axis, plus a
// sum over the axes, which carries what one parameter does to places where no trial has been.
class GaussianProcess {
 public:
  using Input = std::vector<double>;  // NaN where a parameter is inactive.

  struct Data {
    std::vector<bool> ordered;  // By axis. On the other axes, values are only equal or not.
    std::vector<Input> inputs;
    std::vector<double> values;  // Finite, and at least one.
  };
  // The logarithms of the length scales, the two kernels' variances, the noise and the warp's
  // offset.
  using Hyperparameters = std::vector<double>;
  // On the warped scale, without the noise.
  struct Prediction {
    double mean = 0, deviation = 0;
  };

  // What it expects far from all inputs. The worst value seen keeps a search for low ones from
  // running to the corners of the cube (De Ath, arXiv:2004.08349).
  enum class FarAway { average, worst };

  // The most probable ones. The search always starts from the priors, so it needs no state.
  static Hyperparameters fit(const Data& data);

  // Each of `pending` is taken to turn out as predicted, which leaves the mean as it is and
  // removes the doubt there (Ginsbourger's kriging believer).
  GaussianProcess(const Data& data, const Hyperparameters& hyperparameters,
                  const std::vector<Input>& pending, FarAway far_away);

  [[nodiscard]] std::vector<Prediction> predict(const std::vector<Input>& inputs) const;
  // Quicker, where the deviations are not needed.
  [[nodiscard]] std::vector<double> means(const std::vector<Input>& inputs) const;
  [[nodiscard]] const Warp& warp() const { return warp_; }

 private:
  struct Posterior;

  Warp warp_;
  std::shared_ptr<const Posterior> posterior_;
};

}  // namespace hpsweep

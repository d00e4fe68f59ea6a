// A toy trial that minimizes weight squared. Replace it with your own model and training loop.
#include <hpsweep/trial.hpp>

HPSWEEP_TRIAL(trial) {
  const auto lr = trial.param<double>("lr"), momentum = trial.param<double>("momentum");
  double weight = 3, velocity = 0;
  // epochs() saves these values, restores them on a resume, and ends early if the trial is stopped.
  for ([[maybe_unused]] const int epoch :
       trial.epochs(hpsweep::named("model/weight", weight),
                    hpsweep::named("optimizer/velocity", velocity))) {
    for (int step = 0; step < trial.param<int>("steps"); ++step) {
      velocity = momentum * velocity - lr * weight;
      weight += velocity;
    }
    trial.report({{"val_loss", weight * weight}});
  }
}

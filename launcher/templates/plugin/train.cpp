// Descends a parabola. Put your own model and optimizer in its place.
#include <hpsweep/trial.hpp>

HPSWEEP_TRIAL(trial) {
  const auto lr = trial.param<double>("lr"), momentum = trial.param<double>("momentum");
  double weight = 3, velocity = 0;
  // This restores and checkpoints what it is given, and ends when the trial is stopped.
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

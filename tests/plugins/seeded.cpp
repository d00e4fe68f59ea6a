// Seeds LibTorch itself, on rank 0 with the very seed that hpsweep has used. Its loss counts the
// ranks whose draw is not the next of that seed's sequence.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>

#include "hpsweep/torch.hpp"

HPSWEEP_TRIAL(trial) {
  at::manual_seed(trial.seed() + trial.rank());
  const at::Generator twin = at::detail::createCPUGenerator(trial.seed() + trial.rank());
  int state = 0, first_epoch = 0, twins_draws = 0;
  for (const int epoch : trial.epochs(hpsweep::named("state", state))) {
    if (first_epoch == 0) first_epoch = epoch;
    at::Tensor expected;
    for (; twins_draws < epoch; ++twins_draws) expected = at::rand({1}, twin);
    const int differs = at::rand({1}).equal(expected) ? 0 : 1;
    trial.report(
        {{"loss", trial.communicator().all_reduce(differs)}, {"first_epoch", first_epoch}});
  }
}

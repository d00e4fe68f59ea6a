// Trains nothing. It sleeps, checkpoints and fails on demand, for trying out a cluster.
#include <chrono>
#include <cmath>
#include <csignal>
#include <hpsweep/trial.hpp>
#include <thread>

namespace {

void sleep_for(hpsweep::Trial& trial, double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  while (Clock::now() < end) {
    trial.heartbeat();
    std::this_thread::sleep_until(
        std::min<decltype(end)>(end, Clock::now() + std::chrono::milliseconds(100)));
  }
}

void inject(const std::string& fault, int epoch) {
  if (fault == "throw")
    throw std::runtime_error("synthetic fault in epoch " + std::to_string(epoch));
  if (fault == "crash") std::raise(SIGSEGV);
  while (fault == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace

HPSWEEP_TRIAL(trial) {
  const auto loss = trial.param("loss", 0.0);
  const auto seconds = trial.param("seconds", 0.0);
  const auto fault = trial.keyword("fault", {"none", "throw", "hang", "crash", "nan"});
  const auto fault_rank = trial.param("fault_rank", 0);
  const auto fault_epoch = trial.param("fault_epoch", 1);

  int age = 0;
  const double state_mb = std::max(0.0, trial.param("state_mb", 0.0));
  std::vector<std::uint8_t> state(static_cast<std::size_t>(state_mb * (1 << 20)), 1);

  const int most_epochs = trial.max_epochs() || trial.max_progress() ? 1'000'000'000 : 1;
  for (const int epoch : trial.epochs(most_epochs, hpsweep::named("model/age", age),
                                      hpsweep::named("model/state", state))) {
    sleep_for(trial, seconds);
    const bool faulty = trial.rank() == fault_rank && epoch == fault_epoch;
    if (faulty) inject(fault, epoch);
    // The second number carries a NaN from whichever rank has it, as a gradient would.
    std::array<double, 2> sums{1, faulty && fault == "nan" ? NAN : 0};
    trial.communicator().all_reduce({sums.data(), sums.size(), hpsweep::DType::float64});
    trial.report({{"loss", loss + sums[1]}, {"ranks", sums[0]}, {"age", ++age}});
  }
}

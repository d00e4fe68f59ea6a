#pragma once

#include <memory>

#include "hpsweep/dataset.hpp"
#include "launcher/worker/run/capture.hpp"
#include "launcher/worker/run/trial_run.hpp"

namespace hpsweep {

// Runs one kind of trial on one rank. It is never destroyed, since its trial may never return.
class Runner {
 public:
  virtual ~Runner() = default;

  // At start-up, in this order. Each throws if no trial could run.
  [[nodiscard]] virtual std::optional<std::string> gpu_problem() const { return std::nullopt; }
  virtual void attach(RankContext& /*context*/, double /*timeout_seconds*/) {}
  virtual void test_connection() {}  // Collective over the slot.
  virtual void use_data(const Dataset& /*data*/) {}

  // On the worker thread.
  virtual void prepare_thread(RankContext& /*context*/) {}
  virtual void run(TrialRun& run) = 0;
  // After every run. Returns why this rank can run no more, if it cannot.
  virtual std::optional<std::string> clean_up(bool /*failed*/) { return std::nullopt; }
  virtual void shut_down() {}

  // On the monitor's thread, while the worker may be stuck.
  virtual void interrupt() {}
  virtual std::optional<std::string> background_error() { return std::nullopt; }
};

struct EntryProblem {
  std::string key, message;  // The key is one of [trial].
};
// What is wrong with the trial's entry, as far as can be told without loading it.
std::optional<EntryProblem> entry_problem(const Config& config);

// Loads the trial's entry, and exits 2 if it is wrong. `placement` is null on a login node.
std::unique_ptr<Runner> make_runner(const Config& config, const Placement* placement);

}  // namespace hpsweep

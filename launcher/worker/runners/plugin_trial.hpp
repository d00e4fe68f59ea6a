#pragma once

#include "core/base/framework.hpp"
#include "hpsweep/trial.hpp"
#include "launcher/worker/run/trial_run.hpp"

namespace hpsweep {

// The public Trial, on top of a TrialRun.
class PluginTrial final : public Trial {
 public:
  struct Tools {
    Framework* framework = nullptr;
    const Dataset* data = nullptr;
    std::function<Communicator&()> connect_gpu;
  };

  PluginTrial(TrialRun& trial_run, const Tools& tools)
      : run_(trial_run), tools_(tools), read_(trial_run.assignment().params.size()) {}

  // The parameters that the plugin has not asked for.
  [[nodiscard]] std::vector<std::string> unread() const;

  std::string keyword(std::string_view name, const std::vector<std::string>& words) override;
  void report(const Metrics& metrics) override;
  void heartbeat() override { run_.heartbeat(); }

  [[nodiscard]] int id() const override { return run_.assignment().trial; }
  [[nodiscard]] std::uint64_t seed() const override { return run_.assignment().seed; }
  [[nodiscard]] std::uint64_t epoch_seed() const override { return run_.epoch_seed(); }
  [[nodiscard]] std::optional<int> max_epochs() const override { return run_.max_epochs(); }
  [[nodiscard]] int rank() const override { return run_.context().comm.rank(); }
  [[nodiscard]] int world_size() const override { return run_.context().comm.size(); }
  [[nodiscard]] int threads() const override { return run_.context().placement.self.threads; }
  [[nodiscard]] const std::vector<int>& gpus() const override {
    return run_.context().placement.self.gpus;
  }

  std::filesystem::path dir() override;
  const Dataset& data() override;
  Communicator& communicator() override { return run_.context().comm; }
  Communicator& gpu_communicator() override;
  [[nodiscard]] std::unique_lock<std::timed_mutex> lock_hdf5() override;

 private:
  const Value* find_param(std::string_view name) override;
  [[noreturn]] void reject_param(std::string_view name, std::string_view wanted) override;
  void enter_loop(std::vector<Stateful> objects) override;
  int next_epoch() override;
  void leave_loop(bool by_exception) override;

  TrialRun& run_;
  const Tools& tools_;
  std::vector<bool> read_;
  std::vector<Stateful> objects_;
  Communicator* gpu_ = nullptr;
};

}  // namespace hpsweep

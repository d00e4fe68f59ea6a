#pragma once

#include <atomic>
#include <optional>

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
    bool calls_epochs = false;  // Somewhere in the plugin, and perhaps not in this trial.
  };

  PluginTrial(TrialRun& run, const Tools& tools)
      : run_(&run),
        world_(run.context().world),
        id_(run.assignment().trial),
        tools_(tools),
        read_(run.assignment().params.size()) {}

  void call(void (*train)(Trial&));
  // From now on its reports are dropped, and its other calls throw.
  void end();

  // The parameters that the plugin has not asked for.
  [[nodiscard]] std::vector<std::string> unread() const;

  std::string keyword(std::string_view name, const std::vector<std::string>& words) override;
  void report(const Metrics& metrics) override;
  void heartbeat() override;

  [[nodiscard]] int id() const override { return id_; }
  [[nodiscard]] std::uint64_t seed() const override { return run().assignment().seed; }
  [[nodiscard]] std::uint64_t epoch_seed() const override { return run().epoch_seed(); }
  [[nodiscard]] std::optional<int> max_epochs() const override;
  [[nodiscard]] double progress() const override;
  [[nodiscard]] std::optional<double> max_progress() const override;
  [[nodiscard]] int rank() const override { return run().context().comm().rank(); }
  [[nodiscard]] int world_size() const override { return run().context().comm().size(); }
  [[nodiscard]] int threads() const override { return run().context().placement.self.threads; }
  [[nodiscard]] const std::vector<int>& gpus() const override {
    return run().context().placement.self.gpus;
  }

  std::filesystem::path dir() override;
  const Dataset& data() override;
  Communicator& communicator() override { return run().context().comm(); }
  Communicator& gpu_communicator() override;
  [[nodiscard]] std::unique_lock<std::timed_mutex> lock_hdf5() override;

 private:
  [[nodiscard]] TrialRun& run() const;
  const Value* find_param(std::string_view name) override;
  [[noreturn]] void reject_param(std::string_view name, std::string_view wanted) override;
  void save(StateWriter& writer) const;
  void load(StateReader& reader);
  void send_report(const Metrics& metrics, Place place);
  void send_held_report(Place place);
  void enter_loop(std::optional<std::int64_t> count, std::vector<Stateful> objects,
                  const int* symbol) override;
  int next_epoch() override;
  void leave_loop(bool by_exception) override;

  std::atomic<TrialRun*> run_;
  World& world_;
  TrialId id_;
  const Tools& tools_;
  std::vector<bool> read_;
  std::vector<Stateful> objects_;
  WrittenState state_{[this](StateWriter& writer) { save(writer); }};
  std::optional<std::string> stored_generators_;  // Until the first epoch after a resume.
  Communicator* gpu_ = nullptr;

  // A first report is of the untrained model if epochs() follows it, which the next call shows.
  std::optional<Metrics> held_;
  bool has_begun_ = false, has_overrun_ = false;
  mutable std::atomic<bool> knows_max_epochs_ = false, knows_max_progress_ = false;
};

}  // namespace hpsweep

#pragma once

#include "core/base/duration.hpp"
#include "core/comm/node_memory.hpp"
#include "launcher/runners/runner.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/startup/roll_call.hpp"

namespace hpsweep {

// The ranks of one start of the program, from MPI_Init to their exit. It is never destroyed.
class Job {
 public:
  Job();

  // Collective: reads the config, checks the allocation, binds, forms the slots and tests them, and
  // loads the trial and its data. Nothing is left written. Returns false, on every rank, if a
  // finding is an error; any other failure throws.
  bool prepare(const ConfigSource& source);

  // Runs `body`, says once what it threw, and exits with its status.
  [[noreturn]] void run_to_exit(const std::function<ExitStatus()>& body);
  [[noreturn]] static void abort(ExitStatus status);

  // True in one process, even if MPI has made each a world of its own.
  [[nodiscard]] bool speaks() const { return speaks_; }
  // If ranks did not answer the test collective, the others can only abort.
  [[nodiscard]] bool ranks_lost() const { return ranks_lost_; }

  [[nodiscard]] double started() const { return started_; }
  World& world() { return *world_; }
  RollCall& roll_call() { return *roll_call_; }
  [[nodiscard]] const LoadedConfig& loaded() const { return loaded_; }
  [[nodiscard]] const slurm::Plan& plan() const { return plan_; }  // On rank 0, with all findings.
  Seat& seat() { return *seat_; }
  Runner* runner() { return runner_.get(); }  // Null on an idle rank.

 private:
  void share_config(const ConfigSource& source);
  bool place_ranks();
  // Rank 0 turns the ranks' complaints into a finding. Returns whether the job can go on.
  bool examine(const std::function<std::string()>& complain,
               const std::function<slurm::Finding(const std::string& who, const std::string& what)>&
                   describe);
  bool check_directory();
  bool load_trial();
  bool test_fabric();
  void load_data();
  [[nodiscard]] std::string name(const std::vector<int>& ranks) const;
  [[noreturn]] void leave(ExitStatus status);

  double started_ = steady_seconds();
  slurm::Environment environment_ = slurm::current_environment();
  bool speaks_ = slurm::speaks_for_job(environment_), ranks_lost_ = false;
  std::optional<World> world_;
  std::optional<RollCall> roll_call_;
  LoadedConfig loaded_;
  slurm::Plan plan_;
  Placement placement_;
  std::optional<SlotLink> link_;
  std::optional<NodeMemory> memory_;
  std::unique_ptr<Seat> seat_;
  std::unique_ptr<Runner> runner_;
  std::optional<Dataset> data_;
};

}  // namespace hpsweep

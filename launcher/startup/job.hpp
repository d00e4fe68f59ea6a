#pragma once

#include "core/base/duration.hpp"
#include "core/comm/node_memory.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/startup/mpi_search.hpp"
#include "launcher/startup/rendezvous.hpp"
#include "launcher/worker/runners/runner.hpp"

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
  [[nodiscard]] bool prints() const { return prints_; }

  [[nodiscard]] double started() const { return started_; }
  [[nodiscard]] const std::optional<ChosenMpi>& mpi() const { return mpi_; }
  World& world() { return *world_; }
  Rendezvous& rendezvous() { return *rendezvous_; }
  [[nodiscard]] const LoadedConfig& loaded() const { return loaded_; }
  [[nodiscard]] const slurm::Plan& plan() const { return plan_; }  // On rank 0, with all findings.
  RankContext& context() { return *context_; }
  Runner* runner() { return runner_.get(); }  // Null on an idle rank.

 private:
  void start_mpi(const slurm::Allocation& allocation);
  void share_config(const ConfigSource& source);
  bool place_ranks();
  // Rank 0 turns the ranks' complaints into a finding. Returns whether the job can go on.
  bool check_on_every_rank(const std::function<std::string()>& find_problem,
                           const std::function<slurm::Finding(const std::string& who,
                                                              const std::string& what)>& describe);
  void take_seats();
  bool check_directory();
  bool load_trial();
  bool test_fabric();
  void load_data();
  [[nodiscard]] std::string name(const std::vector<int>& ranks) const;
  [[noreturn]] void leave(ExitStatus status);
  [[noreturn]] void exit_after_others(ExitStatus status) const;

  double started_ = steady_seconds();
  slurm::Environment environment_ = slurm::current_environment();
  bool prints_ = slurm::prints_for_job(environment_), ranks_lost_ = false;
  std::optional<ChosenMpi> mpi_;
  std::optional<World> world_;
  std::optional<Rendezvous> rendezvous_;
  LoadedConfig loaded_;
  slurm::Plan plan_;
  Placement placement_;
  std::list<Seat> seats_;
  std::optional<NodeMemory> memory_;
  std::unique_ptr<RankContext> context_;
  std::unique_ptr<Runner> runner_;
  std::optional<Dataset> data_;
};

}  // namespace hpsweep

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slurm/batch.hpp"

namespace hpsweep::slurm {

// The [slurm] table in sbatch's terms, with the number of tasks added where the user gave none.
class BatchOptions {
 public:
  struct Option {
    std::string name;   // With dashes.
    std::string value;  // Empty for a flag.
    bool on = true;     // False turns off a flag that the script would set by default.
  };

  explicit BatchOptions(const BatchJob& job);

  [[nodiscard]] const std::vector<Option>& all() const { return options_; }
  [[nodiscard]] const std::vector<std::string>& setup() const { return setup_; }
  [[nodiscard]] bool uses_mpirun() const { return uses_mpirun_; }
  // As the config has it, where an empty one asks for the site's default.
  [[nodiscard]] const std::optional<std::string>& mpi() const { return mpi_; }
  [[nodiscard]] bool joins() const { return joins_; }

  [[nodiscard]] bool mentions(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  [[nodiscard]] std::optional<std::int64_t> count(std::string_view name) const;

  // For a range such as 2-4, the least.
  [[nodiscard]] std::optional<std::int64_t> nodes() const;
  [[nodiscard]] std::optional<std::int64_t> tasks() const;
  [[nodiscard]] std::optional<std::int64_t> gpus_per_node() const;
  [[nodiscard]] std::optional<std::int64_t> gpus() const;  // In the whole job.
  [[nodiscard]] std::optional<std::int64_t> gpus_per_task() const;
  [[nodiscard]] bool asks_for_gpus() const;
  [[nodiscard]] std::optional<std::int64_t> shards_per_node() const;
  // Whether the job may get GPUs without asking, as on the whole nodes of a GPU partition.
  [[nodiscard]] bool may_come_with_gpus() const;
  [[nodiscard]] double gpus_per_rank() const { return gpus_per_rank_; }

 private:
  void add_tasks(int ranks_per_trial);
  void add_nodes(int ranks_per_trial);
  void place_gpus(int ranks_per_trial);
  void check_signal();
  [[nodiscard]] std::optional<std::int64_t> count_resource(std::string_view option,
                                                           std::string_view resource) const;
  [[nodiscard]] std::optional<std::int64_t> node_count() const;

  std::vector<Option> options_;
  std::vector<std::string> setup_;
  bool uses_mpirun_ = false, joins_ = false;
  std::optional<std::string> mpi_;
  double gpus_per_rank_ = 0;
};

}  // namespace hpsweep::slurm

#pragma once

#include <optional>

#include "core/base/files.hpp"
#include "launcher/store/status.hpp"
#include "slurm/allocation.hpp"

// The jobs that wait in SLURM's queue to run a sweep. `hpsweep sbatch` never learns a job's id, so
// its script names the sweep in the job's comment.
namespace hpsweep {

// Notes that a batch script has been made for the sweep, and returns the comment for its job.
std::string expect_job(const fs::path& directory);
bool expects_job(const fs::path& directory);

bool has_journal(const fs::path& directory);

// One look at the queue. It asks squeue at most once, and only for a sweep that expects a job.
class Queue {
 public:
  // Those that are going to start or resume the sweep. Without a status, it has not begun.
  std::vector<slurm::ListedJob> jobs_for(const fs::path& directory,
                                         const SweepStatus* status = nullptr);
  [[nodiscard]] bool has_asked() const { return jobs_.has_value(); }

 private:
  std::optional<std::vector<slurm::ListedJob>> jobs_;
};

// SLURM's controller serves the whole cluster, so whoever watches a queued job waits this long.
constexpr double seconds_between_looks_at_queue = 10;

// Returns when the sweep has begun, or when no job is queued to begin it.
void await_beginning(const fs::path& directory);

// For `hpsweep stop`: none of the jobs that have been submitted so far is to resume the sweep.
void bar_queued_jobs(const fs::path& directory);
// Throws if this process's job is one of them.
void refuse_barred_job(const fs::path& directory);

}  // namespace hpsweep

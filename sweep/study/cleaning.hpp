#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sweep/history/history.hpp"

namespace hpsweep {

// What `hpsweep clean` deletes.
struct CleaningPlan {
  std::vector<Record> records;   // They release the checkpoints.
  std::vector<TrialId> folders;  // The trials that lose their directories.
  std::vector<TrialId> best;     // The ended trials that are spared for their rank, the best first.
  std::int64_t unended = 0;      // Those that are spared since they, or their repeats, will go on.
  std::int64_t deferred = 0;     // Those that are spared only because the sweep is running.
  std::int64_t set_back = 0;     // The failed trials that lose a checkpoint.
};

// Without `keep`, it goes by checkpoint.keep. Only a sweep's leader may add to the journal, so
// while the sweep `runs` the plan has no records.
CleaningPlan plan_cleaning(const Config& config, History history, std::optional<std::int64_t> keep,
                           bool runs);

}  // namespace hpsweep

#pragma once

#include <set>
#include <string>
#include <vector>

#include "sweep/history/history.hpp"

// What follows when the number of ranks differs from one trial or job to another.
namespace hpsweep {

// By the formulas, unless its checkpoint or a lack of GPU memory says otherwise.
Demand demand_of(const Sizing& sizing, const TrialRecord& trial);

// The sizes of the slots of the jobs that are present, or else of the job that led last.
std::set<int> sizes_on_offer(const Jobs& jobs);

// Paused trials that can go on only on one number of ranks.
struct SizeWait {
  int ranks = 0;
  enum class Cause { formula, checkpoint, earlier_space } cause = Cause::checkpoint;
  std::vector<TrialId> trials;
  bool shares_gpus = false;  // A trial's ranks then need a GPU each, however many ranks a job has.

  // "trials 3, 4 wait for a job with trial.ranks = 2".
  [[nodiscard]] std::string summary() const;
  // With the cause and the remedy.
  [[nodiscard]] Found finding() const;
};
// Those that fit none of the sizes, the smallest first. Costs O(trials).
std::vector<SizeWait> size_waits(const Sizing& sizing, const History& history,
                                 const std::set<int>& sizes);

// "from 2 ranks to 4 after epoch 3".
std::string resize_text(const Resize& resize);
// All of the trial's, or nothing.
std::string resizes_text(const TrialRecord& trial);

}  // namespace hpsweep

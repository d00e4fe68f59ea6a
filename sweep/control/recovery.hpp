#pragma once

#include <map>

#include "sweep/history/history.hpp"

namespace hpsweep {

// A trial and an epoch that a table or a checkpoint tells of.
struct Sighting {
  TrialId trial = 0;
  int epoch = 0;
};

// Decides what a launch does with the files that earlier launches left. A killed launch leaves
// checkpoints that nothing needs. A journal that was cut short or put back leaves work that it does
// not know of, and that is never deleted.
class Recovery {
 public:
  explicit Recovery(const History& history) : history_(history) {}

  // With each record of the journal, once the history has taken it.
  void replay(const Record& record);

  struct Plan {
    std::vector<std::string> unneeded;  // Checkpoints to delete. Some may be gone already.
    std::vector<std::string> spared;    // The trials' own, released and perhaps saved again.
    std::vector<std::string> unknown;   // Checkpoints that are ahead of the journal.
    std::int64_t missing_epochs = 0;    // That the table and the checkpoints have, and it has not.
    bool far_behind = false;            // Further than a loss of power explains.
  };
  // `files` are the names in checkpoints/, and `table` is trials.csv. If other jobs still run, a
  // checkpoint of an unfinished trial may be on its way to the journal, and so it stays.
  [[nodiscard]] Plan plan(const std::vector<std::string>& files, const std::vector<Sighting>& table,
                          bool others_run = false) const;

 private:
  const History& history_;
  std::vector<int> most_epochs_;             // By trial. A trial that went back has fewer rows.
  std::map<std::string, TrialId> released_;  // The trials' own checkpoints, in the latest launch.
};

// Those that no trial holds, of the files in checkpoints/ that hpsweep wrote and of the spared
// ones.
std::vector<std::string> stray_checkpoints(const History& history,
                                           const std::vector<std::string>& files,
                                           const std::vector<std::string>& spared = {});

}  // namespace hpsweep

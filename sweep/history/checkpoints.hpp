#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "sweep/history/trial_record.hpp"

namespace hpsweep {

// Under PBT, a trial's change to a donor's weights and to new parameters.
struct Copy {
  TrialId trial = 0, donor = 0;
  int epoch = 0, donor_epoch = 0;
  int donor_copy = -1;  // The donor's own latest, as an index into Checkpoints::copies().
  Params params;
};

// Which checkpoints each trial holds, and which it has copied from others. Only this class changes
// a trial's `checkpoints` and `copies`. `trial` is the one that the record names.
class Checkpoints {
 public:
  void on(const Started& record, TrialRecord& trial) const;
  static void on(const Reported& record, TrialRecord& trial);
  void on(const Concluded& record, TrialRecord& trial) const;
  static void on(const Saved& record, TrialRecord& trial);
  static void on(const Released& record, TrialRecord& trial);
  void on(const Dropped& record, TrialRecord& trial);
  void on(const Copied& record, TrialRecord& trial, const TrialRecord& donor);

  [[nodiscard]] const std::vector<std::shared_ptr<const Copy>>& copies() const { return copies_; }
  // The parameters with which the trial trained that epoch.
  [[nodiscard]] const Params& params_at(const TrialRecord& trial, int epoch) const;
  // Whether several trials hold the file.
  [[nodiscard]] bool is_shared(const std::string& file) const { return borrowers_.contains(file); }

 private:
  void undo_copies_from(TrialRecord& trial, int epoch) const;

  std::vector<std::shared_ptr<const Copy>> copies_;
  std::unordered_map<std::string, int> borrowers_;  // How many more than one trial hold a file.
};

}  // namespace hpsweep

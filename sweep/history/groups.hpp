#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/base/value.hpp"
#include "sweep/config/grouping.hpp"
#include "sweep/history/trial_record.hpp"

namespace hpsweep {

// The groups of sweep.group_by that have a trial. Without that key, all trials are in group 0.
class Groups {
 public:
  // Sets the new trial's group.
  void add(TrialRecord& trial, const std::vector<std::string>& group_by) {
    Params values = group_values(group_by, trial.params);
    const auto [entry, is_new] = numbers_.try_emplace(to_toml({values}), values_.size());
    if (is_new) values_.push_back(std::move(values));
    trial.group = entry->second;
  }

  // Each group's values, in the order of the groups' first trials.
  [[nodiscard]] const std::vector<Params>& all() const { return values_; }
  [[nodiscard]] int size() const { return static_cast<int>(values_.size()); }

 private:
  std::vector<Params> values_;
  std::unordered_map<std::string, int> numbers_;
};

}  // namespace hpsweep

#pragma once

#include <map>
#include <string>
#include <vector>

#include "sweep/history/records.hpp"

namespace hpsweep::simulator {

// The epoch that trained some state last. The default is that of a model before any training.
struct Origin {
  TrialId trial = -1;
  int run = 0, epoch = 0;

  bool operator==(const Origin&) const = default;
};

// What one rank of a trial holds in memory.
struct State {
  Value shape;
  Origin origin;
  int age = 0;       // The epochs that went into it.
  int position = 0;  // Of the rank that trained it. It stands for what differs between the ranks.
};

// The checkpoints. Each has a part from every rank that has written one. Rank 0's part of a
// checkpoint of hpsweep's is its main file, and without that file the others are temporary.
class Disk {
 public:
  // After a loss of power, a run on fewer ranks may use a name again.
  void write(const std::string& file, int position, int ranks, const State& state) {
    std::map<int, State>& parts = files_[file];
    parts.erase(parts.lower_bound(ranks), parts.end());
    parts.insert_or_assign(position, state);
  }
  void erase(const std::string& file) { files_.erase(file); }

  [[nodiscard]] int parts(const std::string& file) const {
    const auto found = files_.find(file);
    return found == files_.end() ? 0 : static_cast<int>(found->second.size());
  }
  [[nodiscard]] const State* find(const std::string& file, int position) const {
    const auto parts = files_.find(file);
    if (parts == files_.end()) return nullptr;
    const auto part = parts->second.find(position);
    return part == parts->second.end() ? nullptr : &part->second;
  }
  // Those in checkpoints/, or else those that the trials have saved in their own directories.
  [[nodiscard]] std::vector<std::string> names(bool users = false) const {
    std::vector<std::string> names;
    for (const auto& [name, parts] : files_) {
      if (Checkpoint{.file = name}.is_users() == users && parts.contains(0)) names.push_back(name);
    }
    return names;
  }

 private:
  std::map<std::string, std::map<int, State>> files_;
};

}  // namespace hpsweep::simulator

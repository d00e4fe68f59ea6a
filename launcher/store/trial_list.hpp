#pragma once

#include <map>

#include "core/base/files.hpp"
#include "sweep/history/history.hpp"
#include "sweep/history/journal.hpp"

namespace hpsweep {

// A sweep's trials in full, from which python/hpsweep/_optuna/trials.py makes those of a study.
class TrialList {
 public:
  // Each record, after the history has taken it.
  void take(const Record& record, const History& history);
  // The trials that have changed since the answer that had this `revision`, or all of them for 0.
  [[nodiscard]] Value describe(const Config& config, const History& history,
                               std::int64_t revision) const;

 private:
  struct Details {
    std::map<std::string, Distribution> distributions;
    Params attributes;
    double began = 0;
    std::int64_t revision = 0;
  };

  [[nodiscard]] Value describe(const Config& config, const History& history,
                               const TrialRecord& trial) const;

  std::vector<Details> details_;
  std::map<std::string, Params> study_attributes_;  // By scope.
  std::int64_t revision_ = 0, study_revision_ = 0;
};

// Follows the journal of a running sweep, for a rank whose Optuna objective asks for its study.
class JournalFollower {
 public:
  explicit JournalFollower(const Config& config) : config_(config), history_(config.objective) {}
  JournalFollower(const JournalFollower&) = delete;
  JournalFollower& operator=(const JournalFollower&) = delete;

  // As TrialList::describe(), after it has read what is new.
  Value trials_since(std::int64_t revision);

 private:
  const Config& config_;
  History history_;
  TrialList list_;
  JournalParser parser_{[this](const Record& record) {
    history_.apply(record);
    list_.take(record, history_);
  }};
  std::uint64_t offset_ = 0;
};

}  // namespace hpsweep

#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sweep/config/stored.hpp"
#include "sweep/history/history.hpp"
#include "sweep/study/emit.hpp"

// What --accept-changes accepts, and what follows from it.
namespace hpsweep {

// Of their parameters, in any order.
bool have_same_names(const Space& a, const Space& b);

// It can follow "as". Empty if the sweep can go on with that change.
std::string why_not_acceptable(const SettingChange& change, const Config& before, const Config& now,
                               const History& history);

// Changes a sweep after its start: by its config, by `hpsweep add`, and by what its trials ask for.
class Changes {
 public:
  Changes(const Config& config, const History& history, Emit emit)
      : config_(config), history_(history), emit_(std::move(emit)) {}

  // Before a launch: if it changes trial.combine, the trials that the old rule has scored say so.
  void note_combine_change();
  // At the start of a launch. `may_train_on` is false if the sweep has met its goal.
  void accept(bool may_train_on);
  // It takes each request once.
  void add(Added added);
  void asked(Asked record);
  // For a trial that is failing. If the trial may only lack parameters that a change has brought,
  // it gets them, and the result says which, for its notes.
  std::optional<std::string> supply_new_params(TrialId trial);
  // For a trial that is failing too: if its code may be refusing parameters that a change has
  // removed, their names.
  [[nodiscard]] std::optional<std::string> removed_params(TrialId trial) const;
  // Whether such a trial has nothing to lose, and the searcher will propose another in its place.
  [[nodiscard]] bool is_replaceable(TrialId trial) const;

  // What the user should hear.
  std::vector<std::string> take_news() { return std::exchange(news_, {}); }

 private:
  const Config& config_;
  const History& history_;
  Emit emit_;
  std::vector<std::string> news_;
};

}  // namespace hpsweep

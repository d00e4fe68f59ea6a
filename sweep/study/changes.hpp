#pragma once

#include "sweep/history/history.hpp"

// What --accept-changes accepts, and what follows from it. A change is one of the phrases that
// refused_changes() gives.
namespace hpsweep {

// Of their parameters, in any order.
bool have_same_names(const Space& a, const Space& b);

// It can follow "as". Empty if the sweep can go on with that change.
std::string why_not_acceptable(const std::string& change, const Config& before, const Config& now,
                               const History& history);

// Nothing if the two configs differ only in what any resume may change. `may_train_on` is false if
// the sweep has met its goal.
std::optional<Changed> plan_change(const Config& before, const Config& now, const History& history,
                                   bool may_train_on);

// For the console, once the history has taken the record.
std::vector<std::string> change_notes(const Changed& change, const Config& config,
                                      const History& history);

}  // namespace hpsweep

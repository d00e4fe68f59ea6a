#pragma once

#include <string>

#include "sweep/history/history.hpp"

// Texts for people about how much a sweep is to train and spend, and how much it has.
namespace hpsweep {

// "24 trials by random search with asha, up to 10 epochs each".
std::string plan_text(const Config& config, const History& history);

// The progress of all trials, summed: "120 epochs" or "2,000 tokens".
std::string trained_text(const History& history);

// The share of sweep.budget, as in "12 GPU-hours of 200 GPU-hours (6%)".
std::string spent_text(const Budget& budget, double spent);

// How many trials the sweep will have, or nothing if its budget decides that.
std::optional<std::int64_t> expected_trials(const Config& config, const History& history);

}  // namespace hpsweep

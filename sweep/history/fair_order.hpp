#pragma once

#include <vector>

#include "sweep/history/history.hpp"

// A trial that was cut short has the score of an earlier point of training than the others. Where
// training gets worse, as by overfitting, that score is better than any final one. So such a trial
// is held against the others as they were at its own progress, and ranks behind each that beat it.
namespace hpsweep {

// It has a score, of less training than it was meant to have. Under score = "best" and with repeats
// no trial is: the first can only improve, and the second ranks configurations.
bool is_cut_short(const Objective& objective, const TrialRecord& trial);

// Whether `other` had a better first metric where `trial` was cut short.
bool beat(const Objective& objective, const TrialRecord& other, const TrialRecord& trial);
// Whether it dominated the trial there, by all metrics.
bool dominated(const History& history, const TrialRecord& other, const TrialRecord& trial);
// Either of those two, and so whether the trial ranks behind it.
bool outranks(const History& history, const TrialRecord& other, const TrialRecord& trial);
// Whether any trial of its group that has not failed had a lower loss than this at that progress.
bool is_beaten(const History& history, TrialId trial, double progress, double loss);

// Of the trials that could be the best, in no order. None has failed, lacks a finite score or
// breaks a constraint.
std::vector<Merit> fair_merits(const History& history);

// The merit of a trial that was cut short at that progress, right behind a rival that beat it.
Merit placed_behind(Merit rival, const Merit& own, double progress);

}  // namespace hpsweep

#pragma once

#include "sweep/history/history.hpp"
#include "tests/sweep/simulator/scenario.hpp"
#include "tests/sweep/simulator/tally.hpp"

// Drives the real Coordinator, Study, RunMachine, Relay and Recovery through whole sweeps. The
// network, the disk, the clock and the trial's code are simulated, and a seed repeats any failure.
namespace hpsweep::simulator {

struct Simulated {
  History history;
  Tally tally;
};

// Runs the sweep to its end. Throws std::logic_error, naming the seed, unless:
//  - no finished work is discarded, and no trial fails that has done nothing wrong;
//  - no report is credited to another run, and the scores and the best trial follow from them;
//  - a checkpoint is whole when it counts, and every rank resumes from the right one;
//  - a trial waits for a job of its size if and only if its checkpoint binds it to one, and the
//    history knows each change of its ranks;
//  - no checkpoint that is needed is deleted, and none that is not stays;
//  - the sweep has the trials that its config, its additions and its skipped trials call for;
//  - no sound slot idles while there is work, no broken one gets work, and the sweep ends;
//  - replaying the journal gives the same state, and leads to the same verdicts;
//  - with several jobs, none is given up that is alive, none idles for long or outlives its time,
//    and no trial runs twice at once for long.
Simulated simulate(const Scenario& scenario);

}  // namespace hpsweep::simulator

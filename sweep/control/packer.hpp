#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include <set>
#include "sweep/control/slot_pool.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Fills one job whose trials differ in their ranks or their shares of a GPU. It chooses the trial
// first, and then its slot.
//
// Ranks idle while they wait for a large slot's other ranks. So once a large slot is free, it goes
// to the largest waiting trial, again and again, and small trials fill what is left. The trial
// whose turn it is never starves: if it fits nowhere, it *holds* the slot that is nearest to being
// free.
class Packer {
 public:
  Packer(Study& study, SlotPool& pool, const Sizing& sizing, double capacity)
      : study_(study), pool_(pool), sizing_(sizing), capacity_(capacity) {}

  struct Start {
    TrialId trial = 0;
    const Slot* slot = nullptr;
    double gpu_share = 1;
  };
  // The caller must start it before it asks again.
  std::optional<Start> next(double now);
  // Now and then. It gives up the holds on slots that have gone bad, and passes a broken slot's
  // fault on to the larger slots around it.
  void review(double now);
  // For the trials that it would create now.
  [[nodiscard]] int suggestions_wanted() const;

 private:
  // The trials of one demand, as this job would run them.
  struct Line {
    Demand demand;
    int ranks = 0;
    double gpu_share = 1;
    const WaitingTrials::Queue* queue = nullptr;
  };

  [[nodiscard]] std::optional<Line> line_for(Demand demand, const std::vector<int>& sizes) const;
  [[nodiscard]] std::vector<Line> lines() const;
  [[nodiscard]] std::size_t count_waiting() const;
  [[nodiscard]] bool looks_far_ahead() const;
  [[nodiscard]] std::size_t most_waiting() const;
  [[nodiscard]] bool may_create() const;
  [[nodiscard]] const Slot* free_slot_for(const Line& line, double now) const;
  [[nodiscard]] bool may_overtake(const std::vector<Line>& lines) const;
  std::optional<Start> choose(double now);
  std::optional<Start> take_ready_hold();
  std::optional<Start> take_test(double now);
  bool hold_slot_for(const Line& line, double now);
  bool hold_for_first(const std::vector<Line>& lines, double now);

  Study& study_;
  SlotPool& pool_;
  const Sizing& sizing_;
  double capacity_;
  // A demand's holds are for its first trials, whichever those are by then.
  std::map<Demand, std::vector<const Slot*>> holds_;
  std::set<int> started_;        // The sizes that this job has run.
  std::size_t overtakings_ = 0;  // Starts since a trial that fits nowhere has got a hold.
};

}  // namespace hpsweep

#pragma once

#include <optional>
#include <string>

#include "sweep/control/advice.hpp"
#include "sweep/control/outbox.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Tells the study and the user what has become of a trial. It leaves the trial's slot alone.
class TrialEnds {
 public:
  TrialEnds(Study& study, Advice& advice, Outbox& outbox)
      : study_(study), history_(study.history()), advice_(advice), outbox_(outbox) {}

  // The trial's run began from `resumed_from`. Throws if the disk is full.
  void record(TrialId trial, const RunEnded& end, const std::optional<Checkpoint>& resumed_from,
              Time now);
  void fail(TrialId trial, const std::string& cause, Time now);
  void stop(TrialId trial, Time now);

 private:
  void returned(TrialId trial, const RunEnded& end, Time now);
  void skipped(TrialId trial, const std::string& reason, Time now);
  void lost_checkpoint(TrialId trial, const std::string& cause,
                       const std::optional<Checkpoint>& resumed_from, Time now);
  void tell_of_failure(TrialId trial, const std::string& cause);

  Study& study_;
  const History& history_;
  Advice& advice_;
  Outbox& outbox_;
};

}  // namespace hpsweep

#pragma once

#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// How much more of a trial this launch has time for.
enum class TimeLeft { no_epoch, one_epoch, plenty };

// Where a run stands at its start, or after a report.
struct CheckpointFacts {
  bool next_may_be_last = false;  // The next epoch may take it to its limit.
  Verdict verdict = Verdict::proceed;
  TimeLeft time_left = TimeLeft::plenty;
  double unsaved_seconds = 0;     // Since its latest checkpoint, or the start of the run.
  bool can_save = true;           // False also if it has saved this epoch already.
  bool earns_keeping = false;     // These weights may be among the best at the end.
  bool may_be_copied = false;     // The scheduler wants them for another trial.
  bool will_be_replaced = false;  // The trial is to go on from another's weights.
};

// The rule by which Checkpointing decides when a checkpoint is written.
CheckpointPlan plan_checkpoints(const Config& config, const CheckpointFacts& facts);

}  // namespace hpsweep

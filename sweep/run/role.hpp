#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "sweep/run/agenda.hpp"
#include "sweep/run/checkpoint_answers.hpp"
#include "sweep/run/epochs.hpp"
#include "sweep/run/saves.hpp"

namespace hpsweep {

// Where a rank's reports go, and where its verdicts come from. A trial's rank 0 has the Root's
// role, and each other rank a Peer's. A call puts its steps on the run's Agenda.
class Role {
 public:
  Role() = default;
  Role(const Role&) = delete;
  Role& operator=(const Role&) = delete;
  virtual ~Role() = default;

  // What the rank's Epochs have made of a report.
  virtual void take_row(EpochReport row, const Saves::Offer& offer, double now) = 0;
  virtual void take_addition(const Metrics& metrics) = 0;  // To the latest row.
  virtual void take_evaluation(const Metrics& metrics) = 0;
  virtual void take_excess() = 0;
  // A checkpoint of the code's own, which has come without a row.
  virtual void take_save(const std::string& path, double now) = 0;
  // Collective, in the loop of epochs(). Afterwards all ranks have the same epoch, verdict and
  // plan.
  virtual void meet(const Step& step) = 0;
  // Afterwards the answer to the rank's latest should_checkpoint is known.
  virtual void ask(double now) = 0;
  // What the function has returned. It is followed by returned(), unless the run is over first.
  virtual void take_result(const Metrics& metrics, bool may_save, double now) = 0;
  virtual void returned() = 0;

  virtual void receive(const ToWorker& message) = 0;
  virtual void code_has_saved(std::string path) = 0;

  [[nodiscard]] virtual Verdict verdict() const = 0;
  [[nodiscard]] virtual double progress() const = 0;  // At the latest row that has been judged.
};

// The parts of a run that a Role works on. The RunMachine owns them.
struct RunParts {
  const Config& config;
  const StartRun& start;
  Agenda& agenda;
  Epochs& epochs;
  Saves& saves;
  CheckpointAnswers& answers;

  // Shortens a wait for a call that may never come, so that it is not taken for a stall.
  [[nodiscard]] double within_stall_timeout(double seconds) const {
    const double stall = config.trial.stall_timeout.value_or(0);
    return stall > 0 ? std::min(seconds, stall / 2) : seconds;
  }
};

}  // namespace hpsweep

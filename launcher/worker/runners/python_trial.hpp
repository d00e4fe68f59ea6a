#pragma once

#include "launcher/worker/children/interpreter.hpp"
#include "launcher/worker/run/trial_run.hpp"

namespace hpsweep {

// One call of the trial's function: it answers the client's requests from a TrialRun.
class PythonTrial {
 public:
  PythonTrial(TrialRun& run, Interpreter& interpreter) : run_(run), interpreter_(interpreter) {}

  // Until the function has returned. Throws if the trial failed or was cut off.
  void serve(const client::Begin& begin);
  // Whether the interpreter may then have another trial.
  [[nodiscard]] bool left_it_reusable() const { return reusable_; }

 private:
  void check_cancelled();
  client::FromClient receive();
  bool attempt(const std::function<void()>& call);
  void answer(const std::function<client::Answer()>& request);
  void report(const client::Report& message);
  void receive_array(std::span<char> bytes);
  void save(CheckpointWriter& writer);
  void load(StateReader& reader);

  TrialRun& run_;
  Interpreter& interpreter_;
  Interpreter::Idle idle_ = [this] { check_cancelled(); };
  bool reusable_ = false, over_ = false;
  std::optional<double> due_by_;  // When a function that is unwinding must have returned.
};

}  // namespace hpsweep

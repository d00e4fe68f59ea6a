#pragma once

#include "launcher/worker/children/client_messages.hpp"
#include "launcher/worker/runners/runner.hpp"

namespace hpsweep {

// Calls a Python function, in an interpreter that it keeps from trial to trial.
std::unique_ptr<Runner> make_python_runner(const Config& config, const Placement* placement);

class ScriptFailed : public Error {
 public:
  using Error::Error;
};

// Runs an Optuna script up to its study. `written` is for python/hpsweep/_optuna/settings.py.
// Throws ScriptFailed.
client::ScriptStudy read_script_study(const Config& config, const Value& written);

}  // namespace hpsweep

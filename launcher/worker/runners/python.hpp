#pragma once

#include "launcher/worker/runners/runner.hpp"

namespace hpsweep {

// Calls a Python function, in an interpreter that it keeps from trial to trial.
std::unique_ptr<Runner> make_python_runner(const Config& config, const Placement* placement);

}  // namespace hpsweep

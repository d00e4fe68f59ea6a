#pragma once

#include "launcher/worker/runners/runner.hpp"

namespace hpsweep {

// Starts a program for each trial, and reads its reports from what it prints.
std::unique_ptr<Runner> make_command_runner(const Config& config, const Placement* placement);

}  // namespace hpsweep

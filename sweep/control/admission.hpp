#pragma once

#include "sweep/control/job_messages.hpp"
#include "sweep/history/history.hpp"

namespace hpsweep {

// Both configs are as they are stored.
std::optional<std::string> why_cannot_join(const std::string& live, const std::string& offered);

// Why a job may not take part in the sweep, if it may not. `is_live` says that other jobs are at
// work on it. They may then differ only in what belongs to a job, such as its time limit and GPUs.
std::optional<Closing> reason_to_refuse(const Offer& offer, const Config& config,
                                        const History& history, bool is_live);

// Whether the failed trials are to run again. An array asks for that only with its first task.
bool asks_for_retries(const Offer& offer, const History& history);

}  // namespace hpsweep

#pragma once

#include <functional>

#include "sweep/history/records.hpp"

namespace hpsweep {

// How a part of the study records a decision. On return, the history has taken the record.
using Emit = std::function<void(Record)>;

}  // namespace hpsweep

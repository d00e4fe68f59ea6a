#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "core/base/files.hpp"

namespace hpsweep {

using Variables = std::map<std::string, std::string>;

// For an argument or a variable, which a NUL would cut short.
void refuse_nul(const std::string& text);

enum class ProcessGroup { same, own };

// Starts one of hpsweep's helper programs, with every signal blocked and with `streams` as its
// standard input, output, error and further descriptors. MPI does not allow fork().
pid_t spawn_helper(const std::string& name, std::vector<std::string> arguments,
                   const Variables& variables, const std::vector<int>& streams, ProcessGroup group);

}  // namespace hpsweep

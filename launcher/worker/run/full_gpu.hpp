#pragma once

#include <string_view>

namespace hpsweep {

// Whether an error is a framework's or a driver's for a lack of GPU memory. Its text is all that
// a command, a Python function and a plugin have in common.
bool tells_of_full_gpu(std::string_view error);

}  // namespace hpsweep

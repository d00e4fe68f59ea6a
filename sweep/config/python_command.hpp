#pragma once

#include <optional>
#include <string>
#include <vector>

// Reads a command line of Python's.
namespace hpsweep {

// Where the script, -m or -c stands, after the interpreter's own options. Nothing if none does, or
// if an option changes how Python reads it.
std::optional<std::size_t> python_target(const std::vector<std::string>& command);

// Whether the command's program is Python, with such a target.
bool runs_python(const std::vector<std::string>& command);

// As after `import`.
bool is_module_name(std::string_view text);

}  // namespace hpsweep

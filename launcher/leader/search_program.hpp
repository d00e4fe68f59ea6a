#pragma once

#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

// Runs the user's Python searcher until the result is destroyed. What it prints goes to a log in
// the sweep's directory.
Exchange start_search_program(const SearchProgram& program, const std::filesystem::path& directory);

}  // namespace hpsweep

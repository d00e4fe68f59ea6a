#pragma once

#include <vector>

#include "core/base/files.hpp"

namespace hpsweep {

// A page has a fixed size for its data, which the compared sweeps divide.
constexpr std::size_t most_compared_sweeps = 20;

// What an open page needs in order to follow `hpsweep report --watch`.
struct Watch {
  std::string key;  // The same in all the pages that one command writes.
  bool goes_on = false;
};

// One HTML file: the files of page/, with the sweeps' data as JSON.
std::string report_page(const std::vector<fs::path>& directories, const Watch& watch = {});

}  // namespace hpsweep

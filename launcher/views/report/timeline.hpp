#pragma once

#include "core/base/files.hpp"
#include "sweep/config/config.hpp"
#include "sweep/history/records.hpp"

namespace hpsweep {

// What each slot did when. The launches are laid end to end, in seconds from the first one's start.
struct Timeline {
  struct Span {
    TrialId trial = 0;
    int slot = 0;
    double from = 0, to = 0;
    TrialState state = TrialState::running;  // Failed also if the trial was then retried.
  };
  struct Launch {
    double from = 0, to = 0;
    int slots = 0;
  };
  std::vector<Span> spans;
  std::vector<Launch> launches;
  std::vector<std::pair<double, double>>
      records;  // When a report beat all before it, and its value.
};

// `now` is given if the sweep is running.
Timeline read_timeline(const fs::path& directory, const Objective& objective,
                       std::optional<double> now);

}  // namespace hpsweep

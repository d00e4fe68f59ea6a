#pragma once

#include <unordered_map>

#include "sweep/history/history.hpp"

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
      records;  // When a feasible report beat all before it, and its value.
};

// Takes a journal's records in order, each with the history that it has been applied to.
class TimelineBuilder {
 public:
  void take(const Record& record, const History& history);
  // `now` is given if the sweep is running.
  Timeline finish(std::optional<double> now);

 private:
  void close_spans(TrialState state);

  Timeline timeline_;
  std::unordered_map<TrialId, std::size_t> open_spans_;
  double offset_ = 0, clock_ = 0;
};

}  // namespace hpsweep

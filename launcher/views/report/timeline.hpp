#pragma once

#include <unordered_map>

#include "sweep/analysis/progress.hpp"

namespace hpsweep {

// What happened when. The launches are laid end to end, in seconds from the first one's start.
struct Timeline {
  // One run of a trial.
  struct Span {
    TrialId trial = 0;
    int slot = 0;
    double from = 0, to = 0;
    TrialState state = TrialState::running;  // Failed also if the trial was then retried.
    double load = 1;
  };
  struct Stay {
    double from = 0, to = 0;
  };
  struct GpuSample {
    double from = 0, to = 0;
    GpuUse use;
  };
  std::vector<Span> spans;
  std::vector<Stay> jobs;  // One for each of Jobs::all().
  std::vector<GpuSample> gpu;
  std::vector<double> ends;               // By trial: the end of its last run.
  std::vector<Improvement> best_reports;  // Feasible reports that beat all before them.
  double end = 0;
};

// Takes a journal's records in order, each with the history that it has been applied to.
class TimelineBuilder {
 public:
  void take(const Record& record, const History& history);
  // `now` is given if the sweep is running.
  Timeline finish(std::optional<double> now);

 private:
  void open_span(const TrialRecord& trial);
  void close_spans(TrialState state);
  void follow_jobs(const Jobs& jobs);
  void place_gpu_samples();

  Timeline timeline_;
  std::unordered_map<TrialId, std::size_t> open_spans_;
  std::vector<std::size_t> latest_spans_;           // By trial.
  std::map<std::size_t, std::vector<GpuUse>> gpu_;  // By span.
  std::vector<std::size_t> present_jobs_;
  double offset_ = 0, clock_ = 0, epoch_seconds_ = 0;
};

}  // namespace hpsweep

#pragma once

#include <optional>
#include <utility>

#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// How far a run has trained, and how one rank's reports become rows. A report with the sweep's
// metric ends an epoch and makes its row. Any other report joins the nearest row.
class Epochs {
 public:
  // The trial's code has a loop of its own, unless and until it lets epochs() drive one.
  enum class Phase { own_loop, in_loop, after_loop };
  enum class Kind {
    epoch,
    addition,  // To the latest row, or to the next.
    excess     // An epoch of a loop that goes on after the trial's end.
  };

  // `done` is the epoch of the checkpoint from which the run resumes, or 0.
  Epochs(const Config& config, RunId run, int done, double now)
      : config_(config), run_(run), done_(done), began_(now) {}

  // The loop of epochs().
  void enter_loop();
  // Leaves the loop instead, if the last epoch is done.
  void begin_iteration(double now);
  // Returns the epoch that the loop's body was given, or 0 before the first.
  int end_iteration() { return std::exchange(iteration_, 0); }
  void leave_loop() { phase_ = Phase::after_loop; }
  // What has happened so far was no part of an epoch.
  void restart_clock(double now) { began_ = now; }

  // `last` says that the metrics are the function's result. `verdict` is the latest.
  [[nodiscard]] Kind kind_of(const Metrics& metrics, bool last, Verdict verdict) const;
  // These two throw Error on metrics that no table could hold. `epoch` is for code that counts its
  // epochs itself.
  EpochReport make_row(const Metrics& metrics, std::optional<int> epoch, bool last, double now);
  // Returns an Amend for the latest row, or EarlyMetrics, or nothing.
  std::optional<ToCoordinator> add(const Metrics& metrics, Verdict verdict);
  // For the metrics that wait for a row, when no further row will come.
  Metrics take_unsent() { return std::exchange(unsent_, {}); }
  // Ranks that have made unequally many rows in the loop's body go on from the same epoch.
  void follow(int done) { done_ = done; }

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool is_own_loop() const { return phase_ == Phase::own_loop; }
  [[nodiscard]] int done() const { return done_; }
  [[nodiscard]] int iteration() const { return iteration_; }
  [[nodiscard]] std::optional<int> limit() const;
  [[nodiscard]] bool has_unsent() const { return !unsent_.empty(); }
  [[nodiscard]] double latest_seconds() const { return latest_seconds_; }

 private:
  [[nodiscard]] bool belongs_to_latest_row(const Metrics& metrics, Verdict verdict) const;

  const Config& config_;
  RunId run_;
  Phase phase_ = Phase::own_loop;
  int done_;
  int iteration_ = 0;  // The epoch that the loop's body was given; 0 outside the body.
  Metrics latest_row_, unsent_;
  double began_, latest_seconds_ = 0;
};

// Throws Error on metrics that no table could hold.
void check_metrics(const Metrics& metrics);

inline bool ends_trial(Verdict verdict) {
  return verdict == Verdict::stop || verdict == Verdict::complete;
}

}  // namespace hpsweep

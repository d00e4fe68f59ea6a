#pragma once

#include <optional>
#include <utility>

#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// Where in the trial's code a report is made, as far as its runner knows.
enum class Place {
  unknown,
  before_training,  // It is of the untrained model, or repeats that report after a resume.
  in_own_length,    // The code was told its length, and will end by itself.
  after_training
};

// What the code knows of how far it is.
struct Position {
  std::optional<int> epoch;       // The number of the report, if it counts them itself.
  std::optional<double> trained;  // A framework's epochs.
  std::optional<double> steps;    // A framework's steps, if its length is given in those.
  Place place = Place::unknown;
  bool asks_verdict = false;  // As in EpochReport.
};

// How far a run has trained, and how one rank's reports become rows. A report with the sweep's
// metric ends an epoch and makes its row. Any other report joins the nearest row.
class Epochs {
 public:
  // The trial's code has a loop of its own, unless and until it lets epochs() drive one.
  enum class Phase { own_loop, in_loop, after_loop };
  enum class Kind {
    epoch,
    addition,    // To the latest row, or to the next.
    untrained,   // It has the metric, before any training of this run.
    evaluation,  // After the training.
    excess       // An epoch of a loop that goes on after the trial's end.
  };

  // The config has to outlive it.
  Epochs(const Config& config, const StartRun& start, double now);

  // The loop of epochs(). Throws Misfit if a search has no length.
  void enter_loop(std::optional<int> count);
  // Leaves the loop instead, if its last pass is done or the verdict ends it.
  void begin_iteration(Verdict verdict, double now);
  // Returns the epoch that the loop's body was given, or 0 before the first.
  int end_iteration() { return std::exchange(iteration_, 0); }
  void leave_loop() { phase_ = Phase::after_loop; }
  // What has happened so far was no part of an epoch.
  void restart_clock(double now) { began_ = now; }

  // `verdict` is the latest.
  [[nodiscard]] Kind kind_of(const Metrics& metrics, const Position& position, Verdict verdict,
                             double now) const;
  // Whether what the function has returned makes one more row.
  [[nodiscard]] bool is_row(const Metrics& result, Verdict verdict) const;
  // These throw Error on metrics that no table could hold.
  EpochReport make_row(const Metrics& metrics, const Position& position, bool last, double now);
  // Returns an Amend for the latest row, or EarlyMetrics, or nothing.
  std::optional<ToCoordinator> add(const Metrics& metrics, Kind kind);
  // Returns the note that records it, unless the run has resumed.
  std::optional<Note> take_untrained(const Metrics& metrics, double now);
  // For the metrics that wait for a row, when no further row will come.
  Metrics take_unsent();
  // Ranks that have made unequally many rows in the loop's body go on from the same epoch.
  void follow(int done) { done_ = done; }

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool is_own_loop() const { return phase_ == Phase::own_loop; }
  [[nodiscard]] int done() const { return done_; }
  [[nodiscard]] int iteration() const { return iteration_; }
  // These three are of the loop's present or latest pass.
  [[nodiscard]] int pass() const { return pass_; }
  [[nodiscard]] bool pass_has_row() const { return done_ > done_before_pass_; }
  [[nodiscard]] bool is_last_pass() const { return pass_ > 0 && limit_ && pass_ >= *limit_; }
  // In epochs of the loop or of the framework.
  [[nodiscard]] std::optional<int> limit() const { return limit_; }
  [[nodiscard]] bool has_unsent() const { return !unsent_.empty(); }
  [[nodiscard]] double latest_seconds() const { return latest_seconds_; }

 private:
  [[nodiscard]] bool has_metric(const Metrics& metrics) const;
  [[nodiscard]] const double* progress_in(const Metrics& metrics) const;
  [[nodiscard]] bool has_trained_on(const Metrics& metrics, const Position& position,
                                    double now) const;
  [[nodiscard]] bool lacks_new_progress(const Metrics& metrics) const;
  [[nodiscard]] bool is_untrained(const Metrics& metrics, const Position& position) const;
  [[nodiscard]] double trained_at_row(const Position& position) const;
  [[nodiscard]] bool belongs_to_latest_row(const Metrics& metrics) const;

  const Config& config_;
  RunId run_;
  int ranks_;
  std::optional<int> limit_;
  bool has_progress_limit_;
  int resumed_epoch_;
  double resumed_progress_;

  Phase phase_ = Phase::own_loop;
  int done_;
  int pass_;
  int iteration_ = 0;  // The pass, while the loop's body runs; otherwise 0.
  int done_before_pass_, rows_per_pass_ = 1;
  // Whether each row of this run has come with a progress of its own, and the latest of those.
  bool rows_show_progress_ = true;
  double shown_progress_ = -1;
  bool has_callback_ = false;  // A framework's, which makes a row for each of its evaluations.
  int evaluations_ = 0;        // Since the latest row.
  Metrics latest_row_, unsent_, untrained_;
  double began_, latest_seconds_ = 0;
};

// Throws Error on metrics that no table could hold.
void check_metrics(const Metrics& metrics);

}  // namespace hpsweep

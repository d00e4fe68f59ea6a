#pragma once

namespace hpsweep {

// How long epochs, runs and suggestions have taken since this job took the lead. Times are by the
// awake clock.
class Pace {
 public:
  void saw_epoch(double seconds);
  void saw_report(double now) { reported_at_ = now; }
  void saw_run(double seconds);
  void saw_suggestion(double seconds) { suggestion_seconds_ = seconds; }

  // 0 before the first epoch.
  [[nodiscard]] double usual_epoch() const { return epochs_ > 0 ? epoch_seconds_ / epochs_ : 0; }
  // Whether reports come so fast that a rank may wait for its CPU only because the coordinator has
  // it.
  [[nodiscard]] bool floods_coordinator(double now) const;
  // How many suggestions a searcher that learns from results should have ready for these slots.
  [[nodiscard]] int early_suggestions(int slots) const;

 private:
  double epoch_seconds_ = 0, epochs_ = 0, run_seconds_ = 0, runs_ = 0;
  double reported_at_ = 0;
  double suggestion_seconds_ = 0;  // Of the latest.
};

}  // namespace hpsweep

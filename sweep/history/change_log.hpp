#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>

#include "sweep/history/asked_space.hpp"
#include "sweep/history/trials.hpp"

namespace hpsweep {

// How a sweep has changed since its start: by its config, by `hpsweep add`, and by the parameters
// that its trials have asked for. `trial` is the one that the record names.
class ChangeLog {
 public:
  void on(const Launched& record);
  void on(const Changed& record, const Launched& latest, Trials& trials);
  void on(const Added& record);
  void on(const Asked& record, TrialRecord& trial);
  static void on(const Supplied& record, TrialRecord& trial);
  void on(const Curtailed& record) { curtailments_.push_back(record); }
  void on(const Ended& record, const TrialRecord& trial);
  // Marks the newest trial as added or inherited, if it is.
  void set_origin(Trials& trials);

  [[nodiscard]] bool has_changed() const { return has_changed_; }
  // The text of the first launch, or of the latest one that changed the sweep.
  [[nodiscard]] std::string accepted_config() const { return accepted_config_.value_or(""); }
  // Changed::unlisted, of the latest change.
  [[nodiscard]] std::int64_t unlisted() const { return unlisted_; }
  // These three tell what `hpsweep add` has asked for.
  [[nodiscard]] std::int64_t added_trials() const { return added_trials_; }
  [[nodiscard]] const std::deque<Params>& queued_points() const { return queued_points_; }
  [[nodiscard]] bool has_taken(const std::string& request) const {
    return requests_.contains(request);
  }
  [[nodiscard]] const AskedSpace& asked() const { return asked_; }
  [[nodiscard]] const std::vector<Curtailed>& curtailments() const { return curtailments_; }

 private:
  bool has_changed_ = false;
  std::optional<std::string> accepted_config_;
  std::int64_t unlisted_ = 0, added_trials_ = 0;
  std::deque<Params> queued_points_;
  std::set<std::string> requests_;
  AskedSpace asked_;
  std::vector<Curtailed> curtailments_;
};

}  // namespace hpsweep

#pragma once

#include "sweep/config/config.hpp"
#include "sweep/config/section.hpp"
#include "sweep/history/history.hpp"
#include "sweep/policy/forecast/course.hpp"
#include "sweep/policy/schedule/stretch.hpp"

namespace hpsweep {

// The sweep around a scheduler, as it is at each call.
struct Situation {
  const Config& config;
  const History& history;
  std::function<std::int64_t()> trials_left;  // That are still to get a slot, at most.
  double seconds_left = INFINITY;             // For which sweep.budget still lets trials train.
};

// Decides which trials train on. Judging is apart from learning, so that a resume rebuilds a
// scheduler by observe() alone and keeps the verdicts that the journal holds. Losses come from
// Ranking::losses_at_report.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  [[nodiscard]] virtual Verdict judge(TrialId /*trial*/, const Stretch& /*stretch*/) const {
    return Verdict::proceed;
  }
  // judge() lets the trial go on at any less progress than this. 0 makes no such promise.
  [[nodiscard]] virtual double next_judged(TrialId /*trial*/) const { return 0; }
  // Once for each of a trial's epochs that has the metric, in order, after its judge().
  virtual void observe(TrialId /*trial*/, const Stretch& /*stretch*/) {}
  // The progress at which it last compared the trial, if it compares all trials at the same ones.
  [[nodiscard]] virtual std::optional<double> last_rung(TrialId /*trial*/) const {
    return std::nullopt;
  }

  // These are for a scheduler that forecasts. The first comes before all other calls.
  virtual void attach(const Situation& /*situation*/) {}
  // Each record, once the history has taken it.
  virtual void note(const Record& /*record*/) {}
  // Its news go to the search thread, which answers with an outlook.
  [[nodiscard]] virtual bool has_news() const { return false; }
  virtual std::optional<CourseNews> take_news() { return std::nullopt; }
  virtual void take(const std::shared_ptr<const Outlook>& /*outlook*/) {}

  // The rest is for schedulers that pause trials.
  struct Advice {
    bool checkpoint = false;
    bool yield = false;  // To a trial that has trained less.
    std::optional<Copied> copy;
  };
  // After observe(), for a trial that may go on, or that has reported again before it took a copy.
  [[nodiscard]] virtual Advice advise(const History& /*history*/, TrialId /*trial*/) const {
    return {};
  }
  // A paused trial is parked once it has its checkpoint, and until it goes on or ends.
  virtual void park(const TrialRecord& /*trial*/) {}
  virtual void unpark(TrialId /*trial*/) {}
  virtual void forget(TrialId /*trial*/) {}  // It has ended.
  // The parked trial to go on now. Those left when nothing else is to do are stopped.
  [[nodiscard]] virtual std::optional<TrialId> promotion(bool /*new_trials_remain*/) const {
    return std::nullopt;
  }
  // A parked trial that will never go on, so that it can be stopped and its checkpoint freed.
  // `unended` counts the sweep's trials that have not ended, with those still to be created.
  [[nodiscard]] virtual std::optional<TrialId> unpromotable(std::int64_t /*unended*/) {
    return std::nullopt;
  }
  // For the trial that promotion() chose, if they are to change.
  [[nodiscard]] virtual std::optional<Params> new_params(const TrialRecord& /*trial*/) const {
    return std::nullopt;
  }
};

// Those of the row that [scheduler] names, before its options are read. It refuses nothing.
SchedulerTraits scheduler_traits(const Document& document, const Config& config);

// For a resume. The default follows sweep.budget, which may be added or removed freely. So if the
// config names no scheduler, it puts in the default that the sweep last ran with. Returns whether
// it did.
bool keep_stored_scheduler(Document& document, const Document& stored);

// Reads [scheduler], and sets config.scheduler and config.make_scheduler.
void configure_scheduler(Section& section, Config& config);

}  // namespace hpsweep

#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "sweep/history/history.hpp"
#include "sweep/policy/judge.hpp"
#include "sweep/policy/patience.hpp"
#include "sweep/policy/plan.hpp"
#include "sweep/policy/search_queue.hpp"

namespace hpsweep {

// The trials that are still to be created: the repeats that a configuration lacks, then the points
// of `hpsweep add`, then the searcher's suggestions. It also tells the searcher of all results.
class NewTrials {
 public:
  NewTrials(const Config& config, const History& history, const Judge& judge,
            const Patience& patience, Scheduler& scheduler)
      : config_(config),
        history_(history),
        judge_(judge),
        patience_(patience),
        scheduler_(scheduler) {}

  // Each record, once the history has taken it.
  void observe(const Record& record);
  // Once the journal has been replayed.
  void find_owed_repeats();
  // Why no further trial is wanted. Under the last three, a configuration still gets all its
  // repeats.
  enum class Limit { none, goal, budget, budget_for_repeats, patience, curtailed };
  void limit(Limit reason) { limit_ = reason; }
  // `none` also if there would be no further trial in any case.
  [[nodiscard]] Limit limited_by() const { return is_open() ? limit_ : Limit::none; }

  [[nodiscard]] bool remain() const;
  // Whether take() has a trial now.
  [[nodiscard]] bool has_ready() const;
  [[nodiscard]] bool awaits_suggestion() const { return remain() && !has_ready(); }
  // And the search service has been asked for one.
  [[nodiscard]] bool expects_suggestion() const {
    return awaits_suggestion() && suggestions_in_hand() > 0;
  }
  [[nodiscard]] std::int64_t configurations_left() const;
  // The suggestions that the next trials will get, in order.
  [[nodiscard]] const std::deque<Params>& suggestions() const { return queue_.ready(); }
  // The history must take the trial before the next call.
  NewTrial take();

  // Asks the search service for enough suggestions to start this many trials.
  void request_suggestions(int trials);
  std::optional<SearchRequest> take_search_request();
  // Returns whether this answer is the first to say that the space is used up.
  bool suggested(Suggested answer);
  [[nodiscard]] int suggestions_in_hand() const { return queue_.ready_or_pending(); }

 private:
  [[nodiscard]] bool is_open() const;
  Params take_point();
  void observe_created(TrialId trial);
  [[nodiscard]] bool awaits_promotion(TrialId trial) const;
  void tell_searcher(TrialId trial);
  void tell_searcher_again();

  const Config& config_;
  const History& history_;
  const Judge& judge_;
  const Patience& patience_;
  Scheduler& scheduler_;
  SearchQueue queue_;
  std::deque<TrialId> owed_repeats_;  // Configurations.
  TrialId last_suggested_ = -1;       // The configuration that took the latest suggestion.
  int sent_space_ = 0;                // The version that the search service has.
  bool has_sent_news_ = false, awaits_outlook_ = false;
  Limit limit_ = Limit::none;
};

}  // namespace hpsweep

#pragma once

#include <deque>
#include <unordered_map>

#include "sweep/history/history.hpp"
#include "sweep/policy/search/searcher.hpp"
#include "sweep/protocol/messages.hpp"

// The policy never calls its searcher. It leaves requests for the search service, and is handed the
// answers later.
namespace hpsweep {

struct SearchRequest {
  std::vector<TrialRecord> observations;  // These come first.
  TrialId first = 0;                      // The configuration to suggest, and how many from there.
  int count = 0;
  std::optional<Space> space;      // If it has grown since the last request.
  std::optional<CourseNews> news;  // Of a scheduler that forecasts.
  std::vector<Params> stagnant_groups;

  [[nodiscard]] bool awaits_answer() const { return count > 0 || news; }
};

// The service's side of a request. Each suggestion is observed as a trial in flight.
Suggested serve(Searcher& searcher, const SearchRequest& request);

// The policy's side. The searcher knows a configuration by its number, unless a point from
// `hpsweep add` has overtaken suggestions that were numbered already.
class SearchQueue {
 public:
  void observe(TrialRecord trial);

  // Asks for as many as it takes to have `count` ready or on their way. `next` is the configuration
  // that the next take() is for.
  void want(TrialId next, int count);
  // Observations wait for the next suggestion, unless there are many or it `is_urgent`.
  std::optional<SearchRequest> take_request(bool is_urgent);
  [[nodiscard]] CourseNews renumbered(CourseNews news) const;
  // Returns whether this answer is the first to say that the space is used up.
  bool add(Suggested answer);

  [[nodiscard]] bool has_ready() const { return !ready_.empty(); }
  [[nodiscard]] const std::deque<Params>& ready() const { return ready_; }
  [[nodiscard]] int ready_or_pending() const { return static_cast<int>(ready_.size()) + pending_; }
  [[nodiscard]] bool used_up() const { return exhausted_ && ready_.empty(); }
  Params take(TrialId configuration);
  // That configuration takes no suggestion.
  void pass(TrialId configuration);

 private:
  SearchRequest unsent_;
  std::deque<Params> ready_;
  std::deque<TrialId> numbers_;  // Of the ready suggestions, and then of the pending ones.
  std::unordered_map<TrialId, TrialId> renumbered_;  // By configuration.
  int pending_ = 0;
  bool exhausted_ = false;
};

}  // namespace hpsweep

#include "sweep/policy/search_queue.hpp"

#include "core/base/invariant.hpp"

namespace hpsweep {

Suggested serve(Searcher& searcher, const SearchRequest& request) {
  if (request.space) searcher.change_space(*request.space);
  for (const TrialRecord& trial : request.observations) searcher.observe(trial);
  if (request.news) searcher.follow(*request.news);
  searcher.pass_over(request.stagnant_groups);
  Suggested answer;
  for (TrialId id = request.first; id < request.first + request.count && !answer.exhausted; ++id) {
    const auto params = searcher.suggest(id);
    answer.exhausted = !params;
    if (!params) continue;
    searcher.observe({.id = id, .params = *params, .configuration = id});
    answer.points.push_back(*params);
  }
  if (request.news) answer.outlook = searcher.outlook();
  return answer;
}

void SearchQueue::observe(TrialRecord trial) {
  if (const auto other = renumbered_.find(trial.id); other != renumbered_.end())
    trial.id = other->second;
  unsent_.observations.push_back(std::move(trial));
}

void SearchQueue::want(TrialId next, int count) {
  const int missing = count - ready_or_pending();
  if (missing <= 0 || exhausted_) return;
  const TrialId first = next + ready_or_pending();
  if (unsent_.count == 0) unsent_.first = first;
  // A request has consecutive numbers, so the ones after a pass() wait for the next request.
  if (unsent_.first + unsent_.count != first) return;
  for (int i = 0; i < missing; ++i) numbers_.push_back(first + i);
  unsent_.count += missing;
  pending_ += missing;
}

std::optional<SearchRequest> SearchQueue::take_request(bool is_urgent) {
  constexpr std::size_t most_waiting = 1000;
  if (!is_urgent && unsent_.count == 0 && unsent_.observations.size() < most_waiting)
    return std::nullopt;
  return std::exchange(unsent_, {});
}

CourseNews SearchQueue::renumbered(CourseNews news) const {
  if (renumbered_.empty()) return news;
  for (auto& [trial, course] : std::exchange(news.courses, {})) {
    const auto other = renumbered_.find(trial);
    news.courses[other == renumbered_.end() ? trial : other->second] = std::move(course);
  }
  return news;
}

bool SearchQueue::add(Suggested answer) {
  // The answers to later requests would be for the wrong configurations.
  if (exhausted_) return false;
  invariant(std::ssize(answer.points) <= pending_, "each suggestion was asked for");
  exhausted_ = answer.exhausted;
  pending_ = exhausted_ ? 0 : pending_ - static_cast<int>(answer.points.size());
  std::ranges::move(answer.points, std::back_inserter(ready_));
  return exhausted_;
}

void SearchQueue::pass(TrialId configuration) {
  if (ready_or_pending() > 0) renumbered_[configuration] = configuration + ready_or_pending();
}

Params SearchQueue::take(TrialId configuration) {
  if (numbers_.at(0) != configuration) renumbered_[configuration] = numbers_.front();
  numbers_.pop_front();
  Params params = std::move(ready_.at(0));
  ready_.pop_front();
  return params;
}

}  // namespace hpsweep

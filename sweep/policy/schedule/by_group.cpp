#include "sweep/policy/schedule/by_group.hpp"

#include <algorithm>
#include <variant>

#include "sweep/policy/forecast/outlook.hpp"

namespace hpsweep {

void SchedulerByGroup::note(const Record& record) {
  while (std::ssize(schedulers_) < history().groups().size())
    schedulers_.emplace_back(make_(history().groups().all()[schedulers_.size()]))->attach(*sweep_);
  std::visit(
      [&]<class Held>(const Held& held) {
        if constexpr (requires { requires std::same_as<decltype(held.trial), TrialId>; }) {
          of(held.trial).note(record);
        } else if constexpr (std::same_as<Held, Changed>) {
          for (const TrialId trial : held.going_on) of(trial).note(Changed{.going_on = {trial}});
        }
      },
      record);
}

bool SchedulerByGroup::has_news() const {
  return std::ranges::any_of(schedulers_, [](const auto& it) { return it->has_news(); });
}

// The groups take turns, since one request to the search thread brings one outlook.
std::optional<CourseNews> SchedulerByGroup::take_news() {
  if (!has_news()) return std::nullopt;
  do {
    last_with_news_ = (last_with_news_ + 1) % schedulers_.size();
  } while (!schedulers_[last_with_news_]->has_news());
  std::optional<CourseNews> news = schedulers_[last_with_news_]->take_news();
  news.value().group = history().groups().all()[last_with_news_];
  return news;
}

void SchedulerByGroup::take(const std::shared_ptr<const Outlook>& outlook) {
  for (std::size_t group = 0; outlook && group < schedulers_.size(); ++group) {
    if (history().groups().all()[group] == outlook->group) schedulers_[group]->take(outlook);
  }
}

// The one that has trained least, so that no group is left behind.
std::optional<TrialId> SchedulerByGroup::promotion(bool new_trials_remain) const {
  std::optional<TrialId> least;
  for (const auto& scheduler : schedulers_) {
    const auto trial = scheduler->promotion(new_trials_remain);
    if (trial && (!least || history()[*trial].epochs() < history()[*least].epochs())) least = trial;
  }
  return least;
}

std::optional<TrialId> SchedulerByGroup::unpromotable(std::int64_t unended) {
  for (const auto& scheduler : schedulers_) {
    if (const auto trial = scheduler->unpromotable(unended)) return trial;
  }
  return std::nullopt;
}

}  // namespace hpsweep

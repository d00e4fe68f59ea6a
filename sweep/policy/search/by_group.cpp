#include "sweep/policy/search/by_group.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "sweep/policy/forecast/outlook.hpp"

namespace hpsweep {

SearchByGroup::SearchByGroup(Learning learning, const std::vector<Params>& groups, Turns turns,
                             Maker make)
    : learning_(std::move(learning)),
      turns_(turns),
      make_(std::move(make)),
      relatives_(std::make_shared<Relatives>(groups)) {
  for (const Params& values : groups) groups_.push_back({values});
}

SearchByGroup::Group* SearchByGroup::find(const Params& params) {
  const auto found = std::ranges::find_if(groups_, [&](const Group& group) {
    return std::ranges::all_of(group.values,
                               [&](const auto& it) { return std::ranges::count(params, it) > 0; });
  });
  return found == groups_.end() ? nullptr : &*found;
}

Searcher& SearchByGroup::searcher_of(Group& group) {
  if (group.searcher) return *group.searcher;
  Learning own = learning_.in(pinned(learning_.space, group.values));
  own.relatives = relatives_;
  own.group = &group - groups_.data();
  constexpr std::size_t most_heeded = 2;
  for (const std::size_t other : relatives_->nearest_to(own.group)) {
    if (groups_[other].best && own.best_nearby.size() < most_heeded)
      own.best_nearby.push_back(groups_[other].best->second);
  }
  group.searcher = make_(own);
  if (start_) group.searcher->attach(start_);
  return *group.searcher;
}

void SearchByGroup::change_space(const Space& space) {
  learning_.space = space;
  for (Group& group : groups_) {
    if (group.searcher) group.searcher->change_space(pinned(space, group.values));
  }
}

// If that were all of them, the space would pass for used up.
void SearchByGroup::pass_over(const std::vector<Params>& groups) {
  const auto is_named = [&](const Group& it) { return std::ranges::count(groups, it.values) > 0; };
  const bool any_is_left = !std::ranges::all_of(groups_, is_named);
  for (Group& group : groups_) group.is_passed_over = any_is_left && is_named(group);
}

SearchByGroup::Group* SearchByGroup::next_in_turn() {
  const auto turn_of = [&](const Group& group) {
    const std::int64_t count = std::ssize(group.numbers);
    const bool has_share = count >= turns_.share;
    return std::tuple(group.is_used_up || group.is_passed_over, has_share,
                      has_share ? count : count + turns_.lead * (&group - groups_.data()));
  };
  Group& next = *std::ranges::min_element(groups_, {}, turn_of);
  return next.is_used_up || next.is_passed_over ? nullptr : &next;
}

std::optional<Params> SearchByGroup::suggest(TrialId trial) {
  while (Group* group = next_in_turn()) {
    const auto number = static_cast<TrialId>(group->numbers.size());
    if (auto params = searcher_of(*group).suggest(number)) {
      group->numbers.emplace(trial, number);
      return params;
    }
    group->is_used_up = true;
  }
  return std::nullopt;
}

void SearchByGroup::observe(const TrialRecord& trial) {
  Group* group = find(trial.offered());
  if (group == nullptr) return;  // Only an earlier config had it.
  TrialRecord own = trial;
  own.id = group->numbers.try_emplace(trial.id, group->numbers.size()).first->second;
  searcher_of(*group).observe(own);
  if (!trial.ended()) return;
  const Standing standing = learning_.standing_of(trial);
  if (!standing.failed && (!group->best || standing < group->best->first))
    group->best = {standing, trial.params};
}

void SearchByGroup::follow(const CourseNews& news) {
  followed_ = find(news.group);
  if (followed_ == nullptr) return;
  CourseNews own{news.rungs, news.spent, news.starting_cost};
  for (const auto& [trial, course] : news.courses) {
    if (const auto number = followed_->numbers.find(trial); number != followed_->numbers.end())
      own.courses[number->second] = course;
  }
  searcher_of(*followed_).follow(own);
}

std::shared_ptr<const Outlook> SearchByGroup::outlook() {
  const auto own = followed_ ? followed_->searcher->outlook() : nullptr;
  if (!own) return nullptr;
  auto named = std::make_shared<Outlook>(*own);
  named->group = followed_->values;
  return named;
}

GridByGroup::GridByGroup(const Space& space, const std::vector<Params>& groups, TrialId first,
                         const std::optional<Params>& guess)
    : position_(first) {
  for (const Params& values : groups)
    turns_.push_back({GridSearch(pinned(space, values), 0, guess)});
}

std::optional<Params> GridByGroup::suggest(TrialId trial) {
  while (position_ <= trial && !turns_.empty()) {
    Grid grid = std::move(turns_.front());
    turns_.pop_front();
    latest_ = grid.points.suggest(grid.taken++);
    if (!latest_) continue;
    ++position_;
    turns_.push_back(std::move(grid));
  }
  return latest_;
}

}  // namespace hpsweep

#include "sweep/policy/search/grid.hpp"

#include "sweep/policy/search/grid_counter.hpp"

namespace hpsweep {

GridSearch::GridSearch(Space space, TrialId first, std::optional<Params> guess)
    : space_(std::move(space)), wheels_(space_.size()), position_(first), guess_(std::move(guess)) {
  fill_from(0);
  pass_unwanted();
}

std::optional<Params> GridSearch::suggest(TrialId trial) {
  for (; position_ < trial && !used_up_; ++position_) {
    used_up_ = !advance();
    pass_unwanted();
  }
  return used_up_ ? std::nullopt : std::optional(point_);
}

void GridSearch::pass_unwanted() {
  while (!used_up_ && (point_ == guess_ || !space_.allows(point_))) {
    if (point_ == guess_)
      guess_.reset();  // A choice may list a value twice, to have it tried twice.
    used_up_ = !advance();
  }
}

void GridSearch::fill_from(std::size_t first) {
  for (std::size_t i = first; i < space_.size(); ++i) {
    wheels_[i].reset();
    if (!space_[i].active(point_)) continue;
    wheels_[i] = 0;
    point_.push_back({space_[i].name, space_[i].at(0)});
  }
}

bool GridSearch::advance() {
  for (std::size_t i = space_.size(); i-- > 0;) {
    if (!wheels_[i]) continue;
    if (++*wheels_[i] < space_[i].size()) {
      point_.back().value = space_[i].at(*wheels_[i]);
      fill_from(i + 1);
      return true;
    }
    wheels_[i].reset();
    point_.pop_back();
  }
  return false;
}

std::int64_t GridSearch::count(const Space& space, std::int64_t limit) {
  if (space.requirements.empty()) return GridCounter(space, limit).count();
  GridSearch walk(space);
  TrialId points = 0;
  while (points < limit && walk.suggest(points)) ++points;
  return points;
}

}  // namespace hpsweep

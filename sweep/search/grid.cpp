#include "sweep/search/grid.hpp"

#include "sweep/search/grid_counter.hpp"

namespace hpsweep {

GridSearch::GridSearch(Space space, TrialId first)
    : space_(std::move(space)), wheels_(space_.size()), position_(first) {
  fill_from(0);
}

std::optional<Params> GridSearch::suggest(TrialId trial) {
  for (; position_ < trial; ++position_) advance();
  return point_;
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
  return GridCounter(space, limit).count();
}

}  // namespace hpsweep

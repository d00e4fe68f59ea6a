#include "sweep/run/agenda.hpp"

#include <utility>

namespace hpsweep {

void Agenda::end(Outcome outcome) {
  outcome_ = outcome;
  items_.erase(items_.begin() + position_, items_.end());
  add(action::Unwind{});
}

void Agenda::clear() {
  items_.clear();
  position_ = 0;
}

Action Agenda::next(double now) {
  for (position_ = 0; !items_.empty(); position_ = 0) {
    if (is_cancelled_ && !std::holds_alternative<Action>(items_.front())) {
      clear();
      return action::Unwind{};
    }
    const auto* condition = std::get_if<Condition>(&items_.front());
    if (condition != nullptr && !condition->is_ready(now)) return condition->wait;
    Item item = std::move(items_.front());
    items_.pop_front();
    if (auto* action = std::get_if<Action>(&item)) return std::move(*action);
    if (const auto* step = std::get_if<Step>(&item)) step->take(now);
  }
  return action::Return{};
}

}  // namespace hpsweep

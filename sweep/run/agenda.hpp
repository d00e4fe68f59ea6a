#pragma once

#include <cmath>
#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <variant>

#include "sweep/run/actions.hpp"

namespace hpsweep {

// What is left of the current call from the trial's code, in order. What a step adds comes before
// all that was added before the step began, so a step reads like a call of a function.
class Agenda {
 public:
  void add(Action action) { insert(std::move(action)); }
  template <class Held>
  void add(std::optional<Held> action) {
    if (action) insert(Action(std::move(*action)));
  }
  void send(ToCoordinator message) { add(action::Send{std::move(message)}); }
  // `step` is called once all before it is done.
  void then(std::function<void(double now)> step) { insert(Step{std::move(step)}); }
  // `is_ready` is asked again after each message, and at the time `latest`.
  void wait(action::Wait::For what, std::function<bool(double now)> is_ready,
            double latest = INFINITY) {
    insert(Condition{{what, latest}, std::move(is_ready)});
  }

  // Ends the run: the rest of the call is dropped, and the trial's code is unwound.
  void end(Outcome outcome);
  void cancel() { is_cancelled_ = true; }
  void clear();

  // After a cancellation it takes no further step.
  Action next(double now);

  [[nodiscard]] const std::optional<Outcome>& outcome() const { return outcome_; }
  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }

 private:
  struct Step {
    std::function<void(double)> take;
  };
  struct Condition {
    action::Wait wait;
    std::function<bool(double)> is_ready;
  };
  using Item = std::variant<Action, Step, Condition>;

  void insert(Item item) { items_.insert(items_.begin() + position_++, std::move(item)); }

  std::deque<Item> items_;
  std::ptrdiff_t position_ = 0;  // Of the next item to be added.
  std::optional<Outcome> outcome_;
  bool is_cancelled_ = false;
};

}  // namespace hpsweep

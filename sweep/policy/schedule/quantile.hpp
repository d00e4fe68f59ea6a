#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <queue>
#include <vector>

namespace hpsweep {

// One quantile of a growing set, interpolated linearly as NumPy does. Adding costs log n.
class RunningQuantile {
 public:
  explicit RunningQuantile(double fraction) : fraction_(fraction) {}

  void add(double value) {
    lower_.push(value);
    move_top(lower_, upper_);
    const auto wanted = static_cast<std::size_t>(position()) + 1;
    while (lower_.size() < wanted) move_top(upper_, lower_);
  }

  [[nodiscard]] std::optional<double> value() const {
    if (lower_.empty()) return std::nullopt;
    if (upper_.empty()) return lower_.top();
    return std::lerp(lower_.top(), upper_.top(), position() - std::floor(position()));
  }

  [[nodiscard]] std::size_t size() const { return lower_.size() + upper_.size(); }

 private:
  [[nodiscard]] double position() const { return static_cast<double>(size() - 1) * fraction_; }

  static void move_top(auto& from, auto& to) {
    to.push(from.top());
    from.pop();
  }

  double fraction_;
  std::priority_queue<double> lower_;  // The values up to the quantile's position.
  std::priority_queue<double, std::vector<double>, std::greater<>> upper_;
};

}  // namespace hpsweep

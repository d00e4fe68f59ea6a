#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace hpsweep {

// The answers to should_checkpoint. The n-th question gets the same answer on every rank of a
// trial: rank 0 decides it when the first rank asks, and tells the others. So rank 0 never waits,
// and code may ask on that rank alone.
class CheckpointAnswers {
 public:
  explicit CheckpointAnswers(bool first) { decide(0, first); }

  // For the questions up to that one that have no answer yet.
  void decide(std::int64_t through, bool save) {
    if (save != latest()) changes_.push_back(decided_ + 1);
    decided_ = through;
  }
  [[nodiscard]] std::int64_t decided() const { return decided_; }
  [[nodiscard]] bool latest() const { return changes_.size() % 2 == 1; }

  // This rank's own questions, counted from 1.
  void ask() { ++asked_; }
  // Ranks that have asked unequally often in an epoch begin the next one level.
  void skip_to(std::int64_t asked) { asked_ = std::max(asked_, asked); }
  [[nodiscard]] std::int64_t asked() const { return asked_; }
  [[nodiscard]] bool answer() const {
    return (std::ranges::upper_bound(changes_, asked_) - changes_.begin()) % 2 == 1;
  }

 private:
  std::int64_t asked_ = 0, decided_ = -1;
  std::vector<std::int64_t> changes_;  // The questions whose answer differs from the one before.
};

}  // namespace hpsweep

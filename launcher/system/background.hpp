#pragma once

#include <functional>
#include <memory>

namespace hpsweep {

// Runs jobs in order on a thread of its own, so that a slow disk or terminal delays no verdict.
class BackgroundQueue {
 public:
  BackgroundQueue();
  BackgroundQueue(const BackgroundQueue&) = delete;
  BackgroundQueue& operator=(const BackgroundQueue&) = delete;
  // Drops the jobs not yet begun. It does not wait, so a job must own all that it uses.
  ~BackgroundQueue();

  void post(std::function<void()> job);
  [[nodiscard]] bool idle() const;
  // Returns whether all jobs are done.
  bool wait(double seconds) const;
  // Throws what a job threw, once.
  void rethrow();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace hpsweep

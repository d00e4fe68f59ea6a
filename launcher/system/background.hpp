#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>

namespace hpsweep {

// Runs jobs on threads of its own, so that a slow disk or terminal delays no verdict. With one
// thread, it runs them in order.
class BackgroundQueue {
 public:
  explicit BackgroundQueue(int most_threads = 1);
  BackgroundQueue(const BackgroundQueue&) = delete;
  BackgroundQueue& operator=(const BackgroundQueue&) = delete;
  // Drops the jobs not yet begun. It does not wait, so a job must own all that it uses.
  ~BackgroundQueue();

  void post(std::function<void()> job);
  // The future has what the job returns or throws. Its destructor does not wait.
  template <class Job>
  auto ask(Job job) {
    auto task = std::make_shared<std::packaged_task<decltype(job())()>>(std::move(job));
    auto answer = task->get_future();
    post([task] { (*task)(); });
    return answer;
  }

  [[nodiscard]] bool idle() const;
  // Returns whether all jobs are done.
  bool wait(double seconds) const;
  // Throws what a posted job threw, once.
  void rethrow();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

template <class T>
bool is_ready(const std::future<T>& answer) {
  return answer.valid() && answer.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace hpsweep

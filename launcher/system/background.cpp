#include "launcher/system/background.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace hpsweep {

struct BackgroundQueue::State {
  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      posted.wait(lock, [&] { return closed || !jobs.empty(); });
      if (closed) return;
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      std::exception_ptr thrown;
      try {
        job();
      } catch (...) {
        thrown = std::current_exception();
      }
      job = nullptr;
      lock.lock();
      if (!error) error = thrown;
      if (--unfinished == 0) finished.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable posted, finished;
  std::deque<std::function<void()>> jobs;  // Not yet begun.
  int unfinished = 0, threads = 0, most_threads = 0;
  std::exception_ptr error;
  bool closed = false;
};

BackgroundQueue::BackgroundQueue(int most_threads) : state_(std::make_shared<State>()) {
  state_->most_threads = most_threads;
}

BackgroundQueue::~BackgroundQueue() {
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->posted.notify_all();
}

void BackgroundQueue::post(std::function<void()> job) {
  const std::lock_guard lock(state_->mutex);
  state_->jobs.push_back(std::move(job));
  state_->posted.notify_one();
  if (++state_->unfinished <= state_->threads || state_->threads == state_->most_threads) return;
  std::thread([state = state_] { state->serve(); }).detach();
  ++state_->threads;
}

bool BackgroundQueue::idle() const {
  const std::lock_guard lock(state_->mutex);
  return state_->unfinished == 0;
}

bool BackgroundQueue::wait(double seconds) const {
  std::unique_lock lock(state_->mutex);
  return state_->finished.wait_for(lock, std::chrono::duration<double>(seconds),
                                   [&] { return state_->unfinished == 0; });
}

void BackgroundQueue::rethrow() {
  const std::lock_guard lock(state_->mutex);
  if (state_->error) std::rethrow_exception(std::exchange(state_->error, nullptr));
}

}  // namespace hpsweep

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
      changed.wait(lock, [&] { return closed || !jobs.empty(); });
      if (closed) return;
      std::function<void()> job = std::move(jobs.front());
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
      jobs.pop_front();
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> jobs;  // The first stays while it runs.
  std::exception_ptr error;
  bool closed = false;
};

BackgroundQueue::BackgroundQueue() : state_(std::make_shared<State>()) {
  std::thread([state = state_] { state->serve(); }).detach();
}

BackgroundQueue::~BackgroundQueue() {
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->changed.notify_all();
}

void BackgroundQueue::post(std::function<void()> job) {
  const std::lock_guard lock(state_->mutex);
  state_->jobs.push_back(std::move(job));
  state_->changed.notify_all();
}

bool BackgroundQueue::idle() const {
  const std::lock_guard lock(state_->mutex);
  return state_->jobs.empty();
}

bool BackgroundQueue::wait(double seconds) const {
  std::unique_lock lock(state_->mutex);
  return state_->changed.wait_for(lock, std::chrono::duration<double>(seconds),
                                  [&] { return state_->jobs.empty(); });
}

void BackgroundQueue::rethrow() {
  const std::lock_guard lock(state_->mutex);
  if (state_->error) std::rethrow_exception(std::exchange(state_->error, nullptr));
}

}  // namespace hpsweep

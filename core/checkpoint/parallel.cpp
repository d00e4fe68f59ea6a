#include "core/checkpoint/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "core/base/affinity.hpp"

namespace hpsweep {

std::size_t copying_threads() { return std::clamp<std::size_t>(current_mask().size(), 1, 8); }

void in_parallel(std::size_t count, std::size_t threads,
                 const std::function<void(std::size_t, std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&](std::size_t thread) {
    try {
      for (std::size_t index = next++; index < count; index = next++) work(index, thread);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (std::size_t thread = 1; thread < std::min(threads, count); ++thread)
    others.push_back(std::async(std::launch::async, take_turns, thread));
  take_turns(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace hpsweep

#pragma once

#include <cstddef>
#include <functional>

namespace hpsweep {

// How many threads are to move memory while training waits, and leaves its CPUs idle. One core
// copies well below the speed of the memory.
std::size_t copying_threads();

// Calls `work` once for each index below `count`, on at most that many threads, of which the
// caller's is number 0. After an exception it begins no more work, and passes the exception on.
void in_parallel(std::size_t count, std::size_t threads,
                 const std::function<void(std::size_t index, std::size_t thread)>& work);

}  // namespace hpsweep

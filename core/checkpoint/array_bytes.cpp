#include "core/checkpoint/array_bytes.hpp"

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

#include "core/base/random.hpp"
#include "core/checkpoint/fingerprint.hpp"
#include "core/checkpoint/fletcher.hpp"
#include "core/checkpoint/parallel.hpp"

namespace hpsweep {
namespace {

// With less to move, a thread takes longer to start than to do its work.
constexpr std::size_t thread_bytes = 1 << 20;

std::size_t threads_for(std::size_t bytes) {
  return bytes < 2 * thread_bytes ? 1 : std::min(copying_threads(), bytes / thread_bytes);
}

}  // namespace

ArrayBytes bytes_at(const void* data) {
  return [data](std::size_t offset, std::span<char> into) {
    std::copy_n(static_cast<const char*>(data) + offset, into.size(), into.data());
  };
}

ArraySink sink_at(void* data) {
  return [data](std::size_t offset, std::string_view bytes) {
    std::ranges::copy(bytes, static_cast<char*>(data) + offset);
  };
}

void copy_array(const ArrayBytes& array, std::span<char> into) {
  const std::size_t blocks = (into.size() + thread_bytes - 1) / thread_bytes;
  in_parallel(blocks, threads_for(into.size()), [&](std::size_t block, std::size_t /*thread*/) {
    const std::size_t begin = block * thread_bytes;
    array(begin, into.subspan(begin, std::min(thread_bytes, into.size() - begin)));
  });
}

// A sum over blocks, so that it does not depend on the number of threads.
std::uint64_t digest_of(const ArrayBytes& array, std::size_t bytes) {
  std::vector<std::string> scratch(threads_for(bytes));
  std::atomic<std::uint64_t> digest = 0;
  const auto add = [&](std::size_t index, std::size_t thread) {
    std::string& block = scratch[thread];
    block.resize(std::min(cached_bytes, bytes - index * cached_bytes));
    array(index * cached_bytes, block);
    Fletcher32 fletcher;
    fletcher.append(block);
    const std::uint64_t sums = std::uint64_t{fingerprint(block).crc} << 32 | fletcher.value();
    digest += Random(sums).fork(index).next();
  };
  in_parallel((bytes + cached_bytes - 1) / cached_bytes, scratch.size(), add);
  return digest;
}

}  // namespace hpsweep

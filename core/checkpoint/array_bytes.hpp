#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

namespace hpsweep {

// Copies an array's bytes from that offset on, wherever the array is. Any thread may call it.
using ArrayBytes = std::function<void(std::size_t offset, std::span<char> into)>;
// Takes some of an array's bytes, in any order and on any thread.
using ArraySink = std::function<void(std::size_t offset, std::string_view bytes)>;

// So much of an array stays in a core's cache from its copy to its checksums.
constexpr std::size_t cached_bytes = 256 << 10;

ArrayBytes bytes_at(const void* data);
ArraySink sink_at(void* data);

void copy_array(const ArrayBytes& array, std::span<char> into);

// Equal for equal bytes. Different bytes have the same one about once in 2^64 times.
std::uint64_t digest_of(const ArrayBytes& array, std::size_t bytes);

}  // namespace hpsweep

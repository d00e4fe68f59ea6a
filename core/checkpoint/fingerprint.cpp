#include "core/checkpoint/fingerprint.hpp"
#include "core/checkpoint/array_bytes.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace hpsweep {
namespace {

#ifdef __x86_64__
// Folds the bytes into 64 that have the same CRC, as in Intel's "Fast CRC Computation for Generic
// Polynomials Using PCLMULQDQ". zlib does not use that instruction, and takes several times as
// long.
[[gnu::target("pclmul")]] std::uint32_t folded_crc32(std::string_view bytes, std::uint32_t so_far) {
  constexpr std::size_t step = 64;
  if (bytes.size() < step) return crc32_of(bytes, so_far);
  struct Lane {
    __m128i bits;
  };
  const auto load = [&](std::size_t lane) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes.data()) + lane);
  };
  // x^(512 - 32) and x^(512 + 32) modulo the polynomial, with their bits in the CRC's order.
  const __m128i powers = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
  std::array<Lane, 4> lanes{{{load(0)}, {load(1)}, {load(2)}, {load(3)}}};
  lanes[0].bits ^= _mm_cvtsi32_si128(static_cast<int>(~so_far));
  for (bytes.remove_prefix(step); bytes.size() >= step; bytes.remove_prefix(step)) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      lanes[i].bits = _mm_clmulepi64_si128(lanes[i].bits, powers, 0x00) ^
                      _mm_clmulepi64_si128(lanes[i].bits, powers, 0x11) ^ load(i);
    }
  }
  std::array<char, step> folded{};
  std::memcpy(folded.data(), lanes.data(), step);
  return crc32_of(bytes, crc32_of({folded.data(), step}, ~0U));
}

// The same with registers of twice the width, which is twice as fast where the CPU has it.
[[gnu::target("avx2,vpclmulqdq")]] std::uint32_t widely_folded_crc32(std::string_view bytes,
                                                                     std::uint32_t so_far) {
  constexpr std::size_t step = 128;
  if (bytes.size() < 4 * step) return folded_crc32(bytes, so_far);
  struct Lane {
    __m256i bits;
  };
  // x^(1024 - 32) and x^(1024 + 32).
  const __m256i powers = _mm256_set_epi64x(0x14a7fe880, 0x1e88ef372, 0x14a7fe880, 0x1e88ef372);
  std::array<Lane, 4> lanes{};
  std::memcpy(lanes.data(), bytes.data(), step);
  lanes[0].bits ^= _mm256_set_epi64x(0, 0, 0, ~so_far);
  for (bytes.remove_prefix(step); bytes.size() >= step; bytes.remove_prefix(step)) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      lanes[i].bits = _mm256_clmulepi64_epi128(lanes[i].bits, powers, 0x00) ^
                      _mm256_clmulepi64_epi128(lanes[i].bits, powers, 0x11) ^
                      _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes.data()) + i);
    }
  }
  std::array<char, step> folded{};
  std::memcpy(folded.data(), lanes.data(), step);
  return crc32_of(bytes, crc32_of({folded.data(), step}, ~0U));
}
#endif

std::uint32_t block_crc32(std::string_view bytes, std::uint32_t so_far) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2"))
    return widely_folded_crc32(bytes, so_far);
  if (__builtin_cpu_supports("pclmul")) return folded_crc32(bytes, so_far);
#endif
  return crc32_of(bytes, so_far);
}

}  // namespace

void Fingerprint::append(std::string_view more) {
  crc = block_crc32(more, crc);
  bytes += more.size();
}

void Fingerprint::append(const Fingerprint& more) {
  crc = crc32_combine(crc, more.crc, static_cast<z_off_t>(more.bytes));
  bytes += more.bytes;
}

Fingerprint fingerprint(std::string_view bytes) { return {bytes.size(), block_crc32(bytes, 0)}; }

Fingerprint fingerprint(const File& file, std::uint64_t begin, std::uint64_t end,
                        const std::function<void()>& on_progress) {
  constexpr std::uint64_t block_bytes = cached_bytes;  // It stays in the core's cache.
  Fingerprint print;
  for (std::uint64_t at = begin; at < end; at += block_bytes) {
    print.append(file.read(at, std::min(block_bytes, end - at)));
    on_progress();
  }
  return print;
}

}  // namespace hpsweep

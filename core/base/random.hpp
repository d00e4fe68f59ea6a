#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace hpsweep {

// SplitMix64. The standard library's distributions differ between implementations, and a sweep
// must draw the same values wherever it is resumed.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  // An independent stream for each key. It does not advance this one.
  [[nodiscard]] Random fork(std::uint64_t key) const {
    return Random(mix(mix(state_ + step) ^ key));
  }
  [[nodiscard]] Random fork(std::string_view key) const {
    Random stream = fork(key.size());
    for (const unsigned char c : key) stream = stream.fork(c);
    return stream;
  }

  std::uint64_t next() { return mix(state_ += step); }

  // In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  // In [0, bound).
  std::uint64_t below(std::uint64_t bound) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(next()) * bound) >> 64);
  }

  template <class Items>
  void shuffle(Items& items) {
    for (auto left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  static constexpr std::uint64_t step = 0x9e3779b97f4a7c15;

  static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  std::uint64_t state_;
};

}  // namespace hpsweep

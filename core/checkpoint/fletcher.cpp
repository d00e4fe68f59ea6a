#include "core/checkpoint/fletcher.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace hpsweep {

static_assert(std::endian::native == std::endian::little);

// HDF5 adds in ones' complement, in which only a sum of zeros is 0.
void Fletcher32::reduce() {
  for (std::uint64_t* sum : {&sum_, &sum_of_sums_}) *sum = *sum == 0 ? 0 : (*sum - 1) % 0xffff + 1;
}

void Fletcher32::append(std::string_view bytes) {
  using Lanes [[gnu::vector_size(16)]] = std::uint32_t;
  constexpr std::size_t words_a_step = sizeof(Lanes) / 2;
  constexpr std::size_t most_steps = 256;  // A lane would overflow after 361.
  while (const std::size_t steps = std::min(most_steps, bytes.size() / sizeof(Lanes))) {
    // Each of a step's words has sums of its own.
    Lanes even{}, odd{}, even_sums{}, odd_sums{};
    const char* const start = bytes.data();
#pragma GCC unroll 4
    for (std::size_t step = 0; step < steps; ++step) {
      Lanes words;
      std::memcpy(&words, start + step * sizeof words, sizeof words);
      even_sums += even += words & 0xffff;
      odd_sums += odd += words >> 16;
    }
    sum_of_sums_ += sum_ * steps * words_a_step;
    for (std::uint64_t lane = 0; lane < words_a_step / 2; ++lane) {
      sum_ += std::uint64_t{even[lane]} + odd[lane];
      sum_of_sums_ += words_a_step * (std::uint64_t{even_sums[lane]} + odd_sums[lane]) -
                      2 * lane * even[lane] - (2 * lane + 1) * odd[lane];
    }
    reduce();
    bytes.remove_prefix(steps * sizeof(Lanes));
  }
  while (!bytes.empty()) {
    std::uint16_t word = 0;
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&word), sizeof word));
    sum_of_sums_ += sum_ += word;
  }
  reduce();
}

// HDF5's words are big-endian. In ones' complement, swapping their bytes swaps those of the sums.
std::uint32_t Fletcher32::value() const {
  const auto swapped = [](std::uint64_t sum) { return (sum & 0xff) << 8 | sum >> 8; };
  return swapped(sum_of_sums_) << 16 | swapped(sum_);
}

}  // namespace hpsweep

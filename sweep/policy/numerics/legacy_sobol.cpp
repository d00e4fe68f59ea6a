#include "sweep/policy/numerics/legacy_sobol.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace hpsweep {
namespace {

using Directions = SobolSequence::Directions;
constexpr int bits = SobolSequence::bits;

int degree_of(std::uint32_t polynomial) { return static_cast<int>(std::bit_width(polynomial)) - 1; }

// Over GF(2): whether the powers of x run through every non-zero remainder.
bool is_primitive(std::uint32_t polynomial) {
  const std::uint32_t top = 1U << degree_of(polynomial);
  std::uint32_t power = 1, order = 0;
  do {
    power <<= 1;
    if (power & top) power ^= polynomial;
    ++order;
  } while (power != 1);
  return order == top - 1;
}

// Any odd initial numbers give a Sobol sequence; the recurrence gives the rest.
Directions draw_directions(std::uint32_t polynomial, Random& random) {
  const int degree = degree_of(polynomial);
  Directions numbers{};
  for (int i = 0; i < degree; ++i) numbers[i] = (2 * random.below(1U << i) + 1) << (bits - 1 - i);
  for (int i = degree; i < bits; ++i) {
    numbers[i] = numbers[i - degree] >> degree;
    for (int back = 1; back <= degree; ++back) {
      if (polynomial >> (degree - back) & 1) numbers[i] ^= numbers[i - back];
    }
  }
  return numbers;
}

constexpr int judged_bits = 10;  // Balance is judged on up to 2^10 points.

// For each leading digit of a coordinate, the bits of the index that it adds up.
using Digits = std::array<std::uint32_t, judged_bits>;

Digits digits_of(const Directions& numbers) {
  Digits digits{};
  for (int digit = 0; digit < judged_bits; ++digit) {
    for (int i = 0; i < judged_bits; ++i) {
      digits[digit] |= (numbers[i] >> (bits - 1 - digit) & 1) << i;
    }
  }
  return digits;
}

// The t of the (t, m, 2)-net that the first 2^m points form in two dimensions. 0 is perfect.
int net_defect(const Digits& first, const Digits& second, int m) {
  int strength = m;
  for (int taken = 0; taken < strength; ++taken) {
    Digits basis{};
    const auto independent = [&](std::uint32_t row) {
      row &= (1U << m) - 1;
      while (row != 0 && basis[std::countr_zero(row)] != 0) row ^= basis[std::countr_zero(row)];
      if (row != 0) basis[std::countr_zero(row)] = row;
      return row != 0;
    };
    for (int i = 0; i < taken; ++i) independent(first[i]);
    int added = 0;
    while (taken + added < strength && independent(second[added])) ++added;
    strength = taken + added;
  }
  return m - strength;
}

// Of several draws, the one that pairs most evenly with the dimensions just before it.
Directions choose_directions(std::uint32_t polynomial, const std::vector<Digits>& earlier) {
  const std::size_t first_peer = earlier.size() - std::min<std::size_t>(earlier.size(), 32);
  Random random(polynomial);
  Directions best{};
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (int draws = earlier.size() < 64 ? 64 : 4; draws > 0; --draws) {
    const Directions numbers = draw_directions(polynomial, random);
    const Digits digits = digits_of(numbers);
    std::int64_t cost = 0;
    for (std::size_t peer = first_peer; peer < earlier.size() && cost < least; ++peer) {
      for (const int m : {4, 5, 6, 8, judged_bits}) {
        cost += std::int64_t{1} << (2 * net_defect(earlier[peer], digits, m) + judged_bits - m);
      }
    }
    if (cost >= least) continue;
    least = cost;
    best = numbers;
  }
  return best;
}

}  // namespace

std::vector<Directions> legacy_sobol_directions(std::size_t dimensions) {
  std::vector<Directions> directions;
  std::vector<Digits> earlier;
  for (std::uint32_t polynomial = 1; directions.size() < dimensions; polynomial += 2) {
    Directions numbers{};
    if (polynomial == 1) {
      for (int i = 0; i < bits; ++i) numbers[i] = 1U << (bits - 1 - i);
    } else if (is_primitive(polynomial)) {
      numbers = choose_directions(polynomial, earlier);
    } else {
      continue;
    }
    directions.push_back(numbers);
    earlier.push_back(digits_of(numbers));
  }
  return directions;
}

}  // namespace hpsweep

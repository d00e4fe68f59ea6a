#include "sweep/policy/numerics/sobol_sequence.hpp"

#include <algorithm>
#include <bit>
#include <boost/random/sobol.hpp>

// Stored sweeps rely on these numbers: a change here changes what a seed means.
namespace hpsweep {
namespace {

// Past the table's 3,667 dimensions they repeat, and only the scramble tells them apart.
std::vector<SobolSequence::Directions> joe_kuo_directions(std::size_t dimensions) {
  const auto listed = std::clamp<std::size_t>(dimensions, 1, BOOST_RANDOM_SOBOL_MAX_DIMENSION);
  boost::random::sobol_engine<std::uint32_t, SobolSequence::bits> engine(listed);
  std::vector<SobolSequence::Directions> directions(dimensions);
  for (int bit = 0; bit < SobolSequence::bits; ++bit) {
    // The point whose Gray code has this bit alone is the direction. Boost leaves out point 0.
    engine.seed((2U << bit) - 2);
    for (std::size_t i = 0; i < dimensions; ++i) {
      directions[i][bit] = i < listed ? engine() : directions[i - listed][bit];
    }
  }
  return directions;
}

}  // namespace

SobolSequence::SobolSequence(std::size_t dimensions)
    : directions_(joe_kuo_directions(dimensions)), shifts_(dimensions) {}

void SobolSequence::scramble(Random random) {
  for (std::size_t dimension = 0; dimension < directions_.size(); ++dimension) {
    // Each bit flips itself and a random set of the less significant ones.
    Directions flips{};
    for (int bit = 0; bit < bits; ++bit) flips[bit] = 1U << bit | random.below(1U << bit);
    for (std::uint32_t& number : directions_[dimension]) {
      std::uint32_t scrambled = 0;
      for (; number != 0; number &= number - 1) scrambled ^= flips[std::countr_zero(number)];
      number = scrambled;
    }
    shifts_[dimension] = random.below(1U << bits);
  }
}

std::vector<double> SobolSequence::at(std::uint32_t index) const {
  std::vector<double> point(directions_.size());
  for (std::size_t dimension = 0; dimension < point.size(); ++dimension) {
    std::uint32_t number = shifts_[dimension];
    for (std::uint32_t gray = index ^ (index >> 1); gray != 0; gray &= gray - 1) {
      number ^= directions_[dimension][std::countr_zero(gray)];
    }
    point[dimension] = static_cast<double>(number) / (1U << bits);
  }
  return point;
}

}  // namespace hpsweep

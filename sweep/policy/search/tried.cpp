#include "sweep/policy/search/tried.hpp"

#include <algorithm>
#include <bit>

namespace hpsweep {
namespace {

constexpr int random_attempts = 64;

std::uint64_t fingerprint(const Point& point) {
  Random hash(0);
  for (const double x : point)
    hash = hash.fork(std::bit_cast<std::uint64_t>(x >= 0 ? x + 0.0 : -1));
  return hash.next();
}

}  // namespace

void TriedPoints::add(const Point& snapped) { fingerprints_.insert(fingerprint(snapped)); }

bool TriedPoints::is_open(const Point& snapped) const {
  return !fingerprints_.contains(fingerprint(snapped)) && cube_.allows(snapped);
}

bool TriedPoints::is_new(const Params& params) const {
  return !fingerprints_.contains(fingerprint(cube_.encode(params)));
}

std::optional<Params> TriedPoints::first_open(const std::vector<Point>& candidates,
                                              Random& random) {
  for (const Point& point : candidates) {
    Params params = cube_.decode(point);
    if (is_new(params) && cube_.space().allows(params)) return params;
  }
  std::optional<Params> repeat;
  for (int attempt = 0; attempt < random_attempts; ++attempt) {
    Params params = sample(cube_.space(), Random(random.next()));
    if (!cube_.space().allows(params)) break;
    if (is_new(params)) return params;
    if (may_repeat_) repeat = std::move(params);
  }
  if (auto params = next_new_on_grid()) return params;
  return repeat;
}

std::optional<Params> TriedPoints::next_new_on_grid() {
  if (!grid_) {
    // Random draws would have found a new value of a continuous parameter that is often active.
    // One that is active seldom or never counts with a few values.
    Space space{cube_.space().parameters};
    for (Parameter& parameter : space.parameters) {
      if (parameter.size()) continue;
      parameter.domain = Choice{{parameter.from_unit(0.25), parameter.from_unit(0.75)}};
    }
    grid_.emplace(std::move(space));
  }
  for (; grid_position_ < most_trials; ++grid_position_) {
    auto params = grid_->suggest(grid_position_);
    if (!params || (is_new(*params) && cube_.space().allows(*params))) return params;
  }
  return std::nullopt;
}

}  // namespace hpsweep

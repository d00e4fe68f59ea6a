#include "sweep/policy/search/grid.hpp"

#include <gtest/gtest.h>

namespace hpsweep {
namespace {

Parameter bit_named(int number, std::vector<Condition> when = {}) {
  return {"p" + std::to_string(number), Choice{{{std::int64_t{0}}, {std::int64_t{1}}}},
          std::move(when)};
}

Condition bit_is_set(int number) { return {"p" + std::to_string(number), {{std::int64_t{1}}}}; }

// By walking every point.
std::int64_t points_after(const Space& space, std::size_t at, const Params& earlier) {
  if (at == space.size()) return 1;
  if (!space[at].active(earlier)) return points_after(space, at + 1, earlier);
  std::int64_t points = 0;
  for (std::uint64_t i = 0; i < space[at].size(); ++i) {
    Params longer = earlier;
    longer.push_back({space[at].name, space[at].at(i)});
    points += points_after(space, at + 1, longer);
  }
  return points;
}

TEST(GridCount, EqualsAWalkOfRandomConditionalSpaces) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    Space space;
    for (int i = 0; i < 7; ++i) {
      Parameter parameter = bit_named(i);
      if (random.uniform() < 0.4) parameter.domain = Range{0, 2, 1, true};
      for (int parent = 0; parent < i; ++parent) {
        if (random.uniform() > 0.25) continue;
        parameter.when.push_back(bit_is_set(parent));
        if (random.uniform() < 0.4) parameter.when.back().values.push_back({std::int64_t{0}});
      }
      space.parameters.push_back(parameter);
    }
    const std::int64_t points = points_after(space, 0, {});
    EXPECT_EQ(GridSearch::count(space, 1'000'000), points) << "seed " << seed;
    EXPECT_EQ(GridSearch::count(space, 20), std::min<std::int64_t>(points, 20)) << "seed " << seed;
  }
}

TEST(GridCount, NeedsNoWalkOfAWideOrADeepSpace) {
  Space wide, deep;
  wide.parameters.push_back(bit_named(0));
  deep.parameters.push_back(bit_named(0));
  for (int i = 1; i < 300; ++i) {
    wide.parameters.push_back(bit_named(i, {bit_is_set(i % 2 == 1 ? 0 : i - 1)}));
    deep.parameters.push_back(bit_named(i, {bit_is_set(i - 1)}));
  }
  EXPECT_EQ(GridSearch::count(wide, std::int64_t{1} << 50), std::int64_t{1} << 50);
  EXPECT_EQ(GridSearch::count(deep, 1'000'000), 301);
}

}  // namespace
}  // namespace hpsweep

#include "sweep/control/slot_pool.hpp"

#include <gmock/gmock.h>

namespace hpsweep {
namespace {

using testing::ElementsAre;

std::vector<int> idle_numbers(const SlotPool& pool) {
  std::vector<int> numbers;
  for (const Slot* slot : pool.free(1)) numbers.push_back(slot->number);
  return numbers;
}

TEST(SlotPool, FindsASlotByItsNumberInTheSweepOrByARank) {
  const SlotPool pool(10, {{0, 1}, {3, 2}}, 5);
  EXPECT_EQ(pool.with_rank(2), pool.with_number(11));
  EXPECT_THAT(pool.with_number(11)->ranks, ElementsAre(3, 2));
  EXPECT_EQ(pool.with_rank(4), nullptr);
  EXPECT_EQ(pool.with_number(9), nullptr);
  EXPECT_EQ(pool.with_number(12), nullptr);
}

TEST(SlotPool, FreesASlotAfterBothHalvesOfTheEndInEitherOrder) {
  SlotPool pool(0, {{0}, {1}, {2}}, 3);
  const Slot &first = pool.all()[0], &second = pool.all()[1];
  pool.occupy(first);
  pool.occupy(second);
  pool.run_ended(first);
  pool.ranks_left(second);
  EXPECT_THAT(idle_numbers(pool), ElementsAre(2));
  EXPECT_EQ(pool.training(), 1);
  pool.run_ended(second);
  pool.ranks_left(first);
  EXPECT_THAT(idle_numbers(pool), ElementsAre(2, 1, 0));
  EXPECT_EQ(pool.training(), 0);
}

TEST(SlotPool, ASlotIsFreeOnlyWhileNoOtherHasOrHoldsItsRanks) {
  SlotPool pool(0, {{0}, {1}, {0, 1}}, 2);
  const Slot &small = pool.all()[0], &large = pool.all()[2];
  pool.occupy(small);
  EXPECT_FALSE(pool.is_free(large));
  pool.hold(large, 1);
  pool.run_ended(small);
  pool.ranks_left(small);
  EXPECT_THAT(idle_numbers(pool), ElementsAre());
  pool.unhold(large, 1);
  pool.occupy(large);
  pool.run_ended(large);
  pool.close(large);
  pool.rank_returned(1);
  EXPECT_THAT(idle_numbers(pool), ElementsAre(1));
}

TEST(SlotPool, AStuckSlotMayComeBackButAClosedOneMayNot) {
  SlotPool pool(0, {{0}}, 1);
  const Slot& slot = pool.all()[0];
  pool.occupy(slot);
  EXPECT_THROW(pool.close(slot), std::logic_error);
  pool.run_ended(slot);
  pool.mark_stuck(slot);
  pool.ranks_left(slot);
  EXPECT_THAT(idle_numbers(pool), ElementsAre(0));
  pool.close(slot);
  EXPECT_TRUE(pool.free(1).empty());
  EXPECT_THROW(pool.occupy(slot), std::logic_error);
  EXPECT_THROW(pool.ranks_left(slot), std::logic_error);
}

}  // namespace
}  // namespace hpsweep

// Which rank writes which array of a checkpoint, and where.
#include "core/checkpoint/planner.hpp"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "core/checkpoint/contents.hpp"
#include "tests/core/folder.hpp"

namespace hpsweep {
namespace {

using Extents = std::vector<std::int64_t>;
constexpr std::int64_t large = 5 << 20;

// `value` stands for the bytes.
struct Held {
  KeyedPiece piece;
  std::uint64_t value = 0;
};
using Holdings = std::vector<std::vector<Held>>;  // By rank.

Held plain(const std::string& key, std::int64_t bytes, std::uint64_t value = 0) {
  return {{key, {{DType::uint8, {bytes}}}}, value};
}

Held loose_array(const std::string& key, std::int64_t bytes, std::uint64_t value) {
  return {{key, {{DType::uint8, {bytes}}, StatePiece::Kind::loose}}, value};
}

Held shard(const Extents& whole, const Extents& start, const Extents& shape,
           std::uint64_t value = 0) {
  return {{"w", {{DType::uint8, shape}, StatePiece::Kind::shard, whole, start}}, value};
}

struct Planned {
  std::vector<SaveOrder> first, second;
  Contents contents;

  // Such as "w:compare,main b:part", with each piece's tasks in both passes.
  [[nodiscard]] std::string tasks(const Holdings& held, int rank) const {
    constexpr std::array names{"", "main", "part", "sent"};
    std::vector<std::string> all;
    for (int index = 0; const Held& it : held[rank]) {
      std::vector<std::string> words;
      for (const SaveOrder* order : {&first[rank], &second[rank]}) {
        const auto task = std::ranges::find(order->tasks, index, &SaveOrder::Task::index);
        if (task == order->tasks.end()) continue;
        if (task->digests) words.emplace_back("compare");
        if (task->destination != Destination::none)
          words.emplace_back(names.at(static_cast<int>(task->destination)));
      }
      all.push_back(it.piece.key + ":" + join(words, ","));
      ++index;
    }
    return join(all, " ");
  }
};

// Each node has two ranks.
Planned plan(const Holdings& held, bool shards_may_conflict = false) {
  std::vector<Description> descriptions;
  std::vector<std::string> nodes;
  for (const auto& pieces : held) {
    nodes.push_back(std::to_string(descriptions.size() / 2));
    Description& description = descriptions.emplace_back(Description{{}, shards_may_conflict});
    for (const Held& it : pieces) description.pieces.push_back(it.piece);
  }
  SavePlanner planner(std::move(descriptions), std::move(nodes));
  Planned planned{planner.compare()};
  std::vector<std::vector<std::uint64_t>> digests(held.size());
  for (std::size_t rank = 0; rank < held.size(); ++rank) {
    for (const auto& task : planned.first[rank].tasks)
      digests[rank].push_back(held[rank][task.index].value);
  }
  planned.second = planner.settle(digests);
  planned.contents = contents_of(planner);
  return planned;
}

testing::AssertionResult is_refused(const Holdings& held, std::string_view words,
                                    bool shards_may_conflict = false) {
  return throws([&] { plan(held, shards_may_conflict); }, words);
}

TEST(SavePlanner, WritesADataParallelModelOnceAndToOneFile) {
  Holdings held;
  for (int rank = 0; rank < 3; ++rank)
    held.push_back({plain("w", large), loose_array("mean", 8, rank)});
  const Planned planned = plan(held);
  EXPECT_EQ(planned.tasks(held, 0), "w:compare,main mean:compare,main");
  EXPECT_EQ(planned.tasks(held, 2), "w:compare mean:compare,sent");
  EXPECT_TRUE(planned.contents.catalog.parts.empty());
  EXPECT_EQ(planned.contents.catalog.binding_key, "");
  EXPECT_EQ(planned.contents.sent.at({2, 1}).name, "hpsweep/ranks/2/mean");
}

TEST(SavePlanner, GivesEachDistinctArrayToTheLowestRankThatHasIt) {
  const Holdings held{{plain("w", large, 1)},
                      {plain("w", large, 2)},
                      {plain("w", large, 1)},
                      {plain("w", large, 2)}};
  const Planned planned = plan(held);
  EXPECT_EQ(planned.tasks(held, 1), "w:compare,part");
  EXPECT_EQ(planned.tasks(held, 2), "w:compare");
  EXPECT_EQ(planned.tasks(held, 3), "w:compare");
  EXPECT_EQ(planned.contents.catalog.binding_key, "w");
  EXPECT_EQ(planned.contents.rank_catalogs[2].arrays.at("w"), (StoredArray{main_file, "w"}));
  EXPECT_EQ(planned.contents.rank_catalogs[3].arrays.at("w"), (StoredArray{1, "w"}));
}

TEST(SavePlanner, BindsTheRanksIfOneLacksAPlainArrayAndNotIfItIsLoose) {
  EXPECT_EQ(plan({{plain("a", 1)}, {}}).contents.catalog.binding_key, "a");
  EXPECT_EQ(plan({{plain("a", 1)}, {plain("a", 2)}}).contents.catalog.binding_key, "a");
  EXPECT_EQ(plan({{}, {loose_array("a", 1, 0)}}).contents.catalog.binding_key, "");
}

TEST(SavePlanner, SendsRank0OnlyAFewMegabytesFromEachRank) {
  const Holdings held{{}, {plain("a", 3 << 20), plain("b", 3 << 20), plain("c", 8)}};
  EXPECT_EQ(plan(held).tasks(held, 1), "a:sent b:part c:sent");
}

TEST(SavePlanner, ComparesOnlyTheShardsThatSeveralRanksHold) {
  const Holdings held{{shard({9}, {0}, {5})},
                      {shard({9}, {5}, {3}), shard({9}, {8}, {1})},
                      {shard({9}, {0}, {5})},
                      {shard({9}, {9}, {0})}};
  const Planned planned = plan(held);
  EXPECT_EQ(planned.tasks(held, 0), "w:compare,part");
  EXPECT_EQ(planned.tasks(held, 1), "w:part w:part");
  EXPECT_EQ(planned.tasks(held, 2), "w:compare");
  EXPECT_EQ(planned.tasks(held, 3), "w:");
  EXPECT_EQ(planned.contents.catalog.binding_key, "");
  EXPECT_EQ(planned.contents.catalog.parts.size(), 2);
}

TEST(SavePlanner, TellsEachRankWhatItsNodeHasToCopy) {
  const Planned planned =
      plan({{shard({9}, {0}, {5})}, {shard({9}, {5}, {3})}, {shard({9}, {8}, {1})}});
  EXPECT_EQ(planned.second[1].own_bytes, 3);
  EXPECT_EQ(planned.second[1].node_bytes, 8);
  EXPECT_EQ(planned.second[2].node_bytes, 1);
}

TEST(SavePlanner, RefusesShardsThatDoNotMakeUpTheirArray) {
  const Held top = shard({4, 4}, {0, 0}, {2, 4});
  EXPECT_TRUE(is_refused({{top}, {}}, "hold 8 of the 16 elements of [4, 4]"));
  EXPECT_TRUE(is_refused({{top}, {}}, "hold 8 of the 16 elements of [4, 4]", true));
  EXPECT_TRUE(is_refused({{top}, {shard({4, 4}, {1, 0}, {2, 4})}},
                         "rank 0's shard of [2, 4] from [0, 0] overlaps rank 1's"));
  EXPECT_TRUE(
      is_refused({{shard({2, 4}, {0, 0}, {2, 3})}, {shard({2, 4}, {0, 2}, {2, 1})}}, "overlaps"));
  EXPECT_TRUE(is_refused({{top}, {shard({4, 4}, {3, 0}, {2, 4})}}, "does not lie in the whole"));
  EXPECT_TRUE(is_refused({{top}, {shard({4, 4}, {2}, {2, 4})}}, "does not lie in the whole"));
  EXPECT_TRUE(is_refused({{top, top}}, "rank 0 saves it twice"));
  EXPECT_TRUE(is_refused({{}, {plain("a", 1), plain("a", 1)}}, "rank 1 saves it twice"));
}

TEST(SavePlanner, RefusesShardsThatDisagreeUnlessEachRankMayKeepItsOwn) {
  const Held all = shard({4}, {0}, {4});
  const std::vector<std::pair<Held, const char*>> cases{
      {shard({4}, {0}, {4}, 1), "one shard with different values"},
      {shard({6}, {0}, {6}), "differ in type or shape"},
      {shard({4}, {2}, {2}), "overlaps"},
      {plain("w", 4), "only one is a shard"}};
  for (const auto& [other, words] : cases) {
    EXPECT_TRUE(is_refused({{all}, {other}}, words));
    const Contents contents = plan({{all}, {other}}, true).contents;
    EXPECT_EQ(contents.catalog.binding_key, "w") << words;
    const RankCatalog& own = contents.rank_catalogs[1];
    EXPECT_EQ(own.shards.size() + own.arrays.size(), 1) << words;
  }
}

TEST(SavePlanner, ListsTheShardsOfArraysThatAreCutAlikeOnce) {
  constexpr int ranks = 100, layers = 20;
  Holdings held(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (int layer = 0; layer < layers; ++layer) {
      held[rank].push_back(shard({10, 10}, {rank / 10, rank % 10}, {1, 1}));
      held[rank].back().piece.key = std::to_string(layer);
    }
  }
  const Catalog catalog = plan(held).contents.catalog;
  EXPECT_EQ(catalog.sharded.size(), layers);
  EXPECT_EQ(catalog.tilings.size(), 1);
}

}  // namespace
}  // namespace hpsweep

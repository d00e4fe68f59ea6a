#include "core/checkpoint/planner.hpp"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/shape.hpp"
#include "core/checkpoint/tiling.hpp"
#include "core/hdf5/shapes.hpp"

namespace hpsweep {
namespace {

// Generators and batch-norm buffers fit, so a data-parallel model's checkpoint is one file.
std::uint64_t sendable_bytes_of_each(std::size_t ranks) {
  constexpr std::uint64_t of_one = 4 << 20, of_all = 128 << 20;
  return std::min(of_one, of_all / ranks);
}

bool is_empty_shard(const KeyedPiece& it) {
  return it.is_shard() && byte_count(it.piece.type) == 0;
}

void check_pieces(const Description& description, int rank) {
  std::map<std::string_view, bool> is_sharded;
  std::set<std::pair<std::string_view, std::vector<std::int64_t>>> starts;
  for (const KeyedPiece& it : description.pieces) {
    const bool has_one_kind =
        is_sharded.emplace(it.key, it.is_shard()).first->second == it.is_shard();
    if (has_one_kind && is_empty_shard(it)) continue;
    if (!has_one_kind || !starts.emplace(it.key, it.piece.start).second)
      fail("cannot checkpoint {}: rank {} saves it twice; give each array its own key", it.key,
           rank);
    if (it.is_shard() && !it.box().lies_in(it.piece.whole)) {
      fail("cannot checkpoint {}: {} does not lie in the whole array of {}; correct its start",
           it.key, shard_text({it.box(), rank}), shape_text(it.piece.whole));
    }
  }
}

}  // namespace

SavePlanner::SavePlanner(std::vector<Description> descriptions, std::vector<std::string> nodes)
    : descriptions_(std::move(descriptions)),
      nodes_(std::move(nodes)),
      plans_(ranks()),
      sendable_bytes_(ranks(), sendable_bytes_of_each(ranks())) {
  for (int rank = 0; rank < ranks(); ++rank) {
    check_pieces(descriptions_[rank], rank);
    for (int index = 0; const KeyedPiece& it : descriptions_[rank].pieces) {
      const PieceId id{rank, index++};
      keys_[it.key].push_back(id);
      plans_[rank].push_back({id});
    }
  }
  for (const auto& [key, ids] : keys_) group_twins(ids);
}

// Until the digests are known, the owner of pieces that are described alike is the first of them.
void SavePlanner::group_twins(const std::vector<PieceId>& ids) {
  const auto looks = [this](PieceId id) {
    const StatePiece& piece = (*this)[id].piece;
    return std::tuple_cat(std::tuple((*this)[id].is_shard()),
                          std::tie(piece.start, piece.type.shape, piece.type.dtype, piece.whole));
  };
  const auto is_before = [&](PieceId a, PieceId b) { return looks(a) < looks(b); };
  std::set<PieceId, decltype(is_before)> firsts(is_before);
  for (const PieceId id : ids) {
    if (is_empty_shard((*this)[id])) continue;
    const auto [first, is_new] = firsts.insert(id);
    if (is_new) continue;
    plan_of(id).owner = *first;
    plan_of(id).has_twins = plan_of(*first).has_twins = true;
  }
}

void SavePlanner::assign(PieceId id, SaveOrder& order, bool digests) {
  const KeyedPiece& it = (*this)[id];
  const std::uint64_t bytes = byte_count(it.piece.type);
  Destination& destination = plan_of(id).destination;
  if (id.rank == 0 && (!it.is_shard() || it.piece.type.shape == it.piece.whole)) {
    destination = Destination::main;
  } else if (!it.is_shard() && bytes <= sendable_bytes_[id.rank]) {
    destination = Destination::rank_0;
    sendable_bytes_[id.rank] -= bytes;
  } else {
    destination = Destination::part;
  }
  if (destination != Destination::rank_0) order.own_bytes += bytes;
  order.tasks.push_back({id.index, digests, destination});
}

void SavePlanner::add_up_nodes(std::vector<SaveOrder>& orders) const {
  std::map<std::string_view, std::uint64_t> bytes;
  for (int rank = 0; rank < ranks(); ++rank) bytes[nodes_[rank]] += orders[rank].own_bytes;
  for (int rank = 0; rank < ranks(); ++rank) orders[rank].node_bytes = bytes[nodes_[rank]];
}

std::vector<SaveOrder> SavePlanner::compare() {
  std::vector<SaveOrder> orders(ranks());
  for (int rank = 0; rank < ranks(); ++rank) {
    for (PieceId id{rank, 0}; id.index < std::ssize(plans_[rank]); ++id.index) {
      if (!plan_of(id).has_twins) continue;
      if (owner(id) == id) {
        assign(id, orders[rank], true);
      } else {
        orders[rank].tasks.push_back({id.index, true});
      }
    }
  }
  add_up_nodes(orders);
  return orders;
}

std::vector<SaveOrder> SavePlanner::settle(const std::vector<std::vector<std::uint64_t>>& digests) {
  std::vector<SaveOrder> orders(ranks());
  std::map<std::pair<PieceId, std::uint64_t>, PieceId> owners;  // By first twin and digest.
  for (int rank = 0; rank < ranks(); ++rank) {
    std::size_t digested = 0;
    for (PieceId id{rank, 0}; id.index < std::ssize(plans_[rank]); ++id.index) {
      PiecePlan& plan = plan_of(id);
      if (plan.has_twins)
        plan.owner =
            owners.try_emplace({plan.owner, digests[rank].at(digested++)}, id).first->second;
      if (plan.owner == id && plan.destination == Destination::none && !is_empty_shard((*this)[id]))
        assign(id, orders[rank], false);
    }
  }
  add_up_nodes(orders);
  return orders;
}

}  // namespace hpsweep

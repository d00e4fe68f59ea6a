#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/checkpoint/box.hpp"
#include "hpsweep/state.hpp"

namespace hpsweep {

struct KeyedPiece {
  std::string key;
  StatePiece piece;

  [[nodiscard]] bool is_shard() const { return piece.kind == StatePiece::Kind::shard; }
  [[nodiscard]] ArrayBox box() const { return {piece.start, piece.type.shape}; }
  [[nodiscard]] ArrayType whole() const { return {piece.type.dtype, piece.whole}; }

  void fields(auto& visit) {
    visit(key, piece.type.dtype, piece.type.shape, piece.kind, piece.whole, piece.start);
  }
  bool operator==(const KeyedPiece&) const = default;
};

// What one rank has to save.
struct Description {
  std::vector<KeyedPiece> pieces;
  // The shards under one key may belong to different arrays, as those of two pipeline stages do.
  // A rank whose shard conflicts with a lower rank's then keeps its own, and is not refused.
  bool shards_may_conflict = false;

  void fields(auto& visit) { visit(pieces, shards_may_conflict); }
};

struct PieceId {
  int rank = 0, index = 0;

  auto operator<=>(const PieceId&) const = default;
};

enum class Destination {
  none,    // The piece is empty, a lower rank writes the same bytes, or it is not yet known.
  main,    // Rank 0 writes it to the main file.
  part,    // The rank writes it to its part.
  rank_0,  // The rank sends it to rank 0, which writes it to the main file.
};

// What one rank is to do in one pass over its pieces.
struct SaveOrder {
  struct Task {
    int index = 0;
    bool digests = false;
    Destination destination = Destination::none;

    void fields(auto& visit) { visit(index, digests, destination); }
    bool operator==(const Task&) const = default;
  };

  std::vector<Task> tasks;  // By index.
  // What this rank is to write, and all of the trial's ranks on its node.
  std::uint64_t own_bytes = 0, node_bytes = 0;

  void fields(auto& visit) { visit(tasks, own_bytes, node_bytes); }
};

// Gives each distinct array of a checkpoint to the lowest rank that has it. It runs on rank 0.
class SavePlanner {
 public:
  // Both are by rank. Throws if a description makes no sense.
  SavePlanner(std::vector<Description> descriptions, std::vector<std::string> nodes);

  // The first pass digests the pieces that several ranks describe alike. The lowest of those ranks
  // is sure to write the piece, and takes it in the same pass.
  std::vector<SaveOrder> compare();
  // The second pass takes the rest. `digests` has each rank's, in the order of its tasks.
  std::vector<SaveOrder> settle(const std::vector<std::vector<std::uint64_t>>& digests);

  [[nodiscard]] int ranks() const { return static_cast<int>(descriptions_.size()); }
  [[nodiscard]] bool shards_may_conflict() const { return descriptions_[0].shards_may_conflict; }
  // Each list is in the order of the ranks.
  [[nodiscard]] const std::map<std::string, std::vector<PieceId>>& by_key() const { return keys_; }
  [[nodiscard]] const KeyedPiece& operator[](PieceId id) const {
    return descriptions_[id.rank].pieces[id.index];
  }
  // After settle(): the piece whose bytes are written in this one's place, which may be itself.
  [[nodiscard]] PieceId owner(PieceId id) const { return plans_[id.rank][id.index].owner; }
  [[nodiscard]] Destination destination(PieceId id) const {
    return plans_[id.rank][id.index].destination;
  }

 private:
  struct PiecePlan {
    PieceId owner;
    Destination destination = Destination::none;
    bool has_twins = false;
  };

  PiecePlan& plan_of(PieceId id) { return plans_[id.rank][id.index]; }
  void group_twins(const std::vector<PieceId>& ids);
  void assign(PieceId id, SaveOrder& order, bool digests);
  void add_up_nodes(std::vector<SaveOrder>& orders) const;

  std::vector<Description> descriptions_;
  std::vector<std::string> nodes_;
  std::map<std::string, std::vector<PieceId>> keys_;
  std::vector<std::vector<PiecePlan>> plans_;
  std::vector<std::uint64_t> sendable_bytes_;  // What each rank may still send to rank 0.
};

}  // namespace hpsweep

#include "core/checkpoint/contents.hpp"

#include <algorithm>
#include <iterator>
#include <set>
#include <string_view>

#include "core/base/error.hpp"
#include "core/base/shape.hpp"
#include "core/checkpoint/tiling.hpp"

namespace hpsweep {
namespace {

class ContentsMaker {
 public:
  explicit ContentsMaker(const SavePlanner& plan) : plan_(plan) {
    contents_.catalog.ranks = plan.ranks();
    contents_.rank_catalogs.resize(plan.ranks());
    for (const auto& [key, ids] : plan.by_key()) {
      if (ids[0].rank == 0) taken_.insert(key);
    }
    for (const auto& [key, ids] : plan.by_key()) add(key, ids);
  }

  Contents take() { return std::move(contents_); }

 private:
  void add(const std::string& key, const std::vector<PieceId>& ids) {
    std::vector<PieceId> shards, others;
    for (const PieceId id : ids) {
      (plan_[id].is_shard() ? shards : others).push_back(id);
      if (plan_.destination(id) == Destination::part) contents_.catalog.parts[id.rank];
    }
    if (!shards.empty() && !others.empty()) conflict(shards[0], others[0], "only one is a shard");
    const std::string first_name = is_free(key, ids[0].rank) ? key : key_of_rank(ids[0].rank, key);
    if (first_name == key) taken_.insert(key);
    const auto name_for = [&](PieceId id) {
      return id == ids[0] ? first_name : key_of_rank(id.rank, key);
    };
    if (!shards.empty()) add_shards(key, shards, name_for(shards[0]));
    if (!others.empty()) add_arrays(key, others, name_for(others[0]));
  }

  // One rank may have an array where another has a group of them.
  [[nodiscard]] bool is_free(const std::string& key, int rank) const {
    if (rank == 0) return true;
    for (auto slash = key.find('/'); slash != key.npos; slash = key.find('/', slash + 1)) {
      if (taken_.contains(key.substr(0, slash))) return false;
    }
    const auto below = taken_.lower_bound(key + '/');
    return below == taken_.end() || !below->starts_with(key + '/');
  }

  void bind(const std::string& key) {
    if (contents_.catalog.binding_key.empty()) contents_.catalog.binding_key = key;
  }

  void conflict(PieceId first, PieceId other, std::string_view how) {
    if (plan_.shards_may_conflict()) return bind(plan_[first].key);
    fail(
        "cannot checkpoint {}: ranks {} and {} disagree, since {}; give the ranks shards of one "
        "array, or give each array its own key",
        plan_[first].key, first.rank, other.rank, how);
  }

  [[nodiscard]] int file_of(PieceId owner) const {
    return plan_.destination(owner) == Destination::part ? owner.rank : main_file;
  }

  // Has the main file show the piece under that name.
  StoredArray show(PieceId id, const std::string& name, std::map<PieceId, std::string>& shown) {
    const PieceId owner = plan_.owner(id);
    const KeyedPiece& it = plan_[owner];
    const auto [first, is_new] = shown.try_emplace(owner, name);
    StoredArray stored{main_file, first->second};
    if (file_of(owner) != main_file)
      stored = {owner.rank, it.is_shard() ? shard_key(it.key, it.piece.start) : it.key};
    if (!is_new) {
      if (first->second != it.key) contents_.links.emplace_back(name, first->second);
    } else if (plan_.destination(owner) == Destination::rank_0) {
      contents_.sent[owner] = {name, it.piece.type};
    } else if (stored.file != main_file) {
      contents_.in_parts.push_back({{name, it.piece.type}, stored});
    }
    return stored;
  }

  void add_arrays(const std::string& key, const std::vector<PieceId>& ids,
                  const std::string& first_name) {
    const auto is_first = [&](PieceId id) { return plan_.owner(id) == ids[0]; };
    if (std::ssize(ids) == plan_.ranks() && std::ranges::all_of(ids, is_first))
      return contents_.catalog.common.push_back(key);
    std::map<PieceId, std::string> shown;
    for (const PieceId id : ids) {
      if (plan_[id].piece.kind == StatePiece::Kind::plain) bind(key);
      contents_.rank_catalogs[id.rank].arrays[key] =
          show(id, id == ids[0] ? first_name : key_of_rank(id.rank, key), shown);
    }
  }

  // The shards that are to make up the array of the lowest rank, by their boxes.
  std::map<ArrayBox, PieceId> choose_tiles(const std::vector<PieceId>& ids) {
    std::map<ArrayBox, PieceId> tiles;
    for (const PieceId id : ids) {
      if (plan_[id].whole() != plan_[ids[0]].whole()) {
        conflict(ids[0], id, "their whole arrays differ in type or shape");
      } else if (plan_.destination(id) != Destination::none) {
        const auto [first, is_new] = tiles.try_emplace(plan_[id].box(), id);
        if (!is_new) conflict(first->second, id, "they hold one shard with different values");
      }
    }
    if (!plan_.shards_may_conflict() || !find_overlap(boxes_of(tiles))) return tiles;
    std::set<PieceId> by_rank;
    for (const auto& [box, id] : std::exchange(tiles, {})) by_rank.insert(id);
    for (const PieceId id : by_rank) {
      const ArrayBox box = plan_[id].box();
      const auto overlaps = [&](const auto& tile) { return !!tile.first.overlap_with(box); };
      if (std::ranges::none_of(tiles, overlaps)) tiles.emplace(box, id);
    }
    return tiles;
  }

  static std::vector<RankBox> boxes_of(const std::map<ArrayBox, PieceId>& tiles) {
    std::vector<RankBox> boxes;
    boxes.reserve(tiles.size());
    for (const auto& [box, id] : tiles) boxes.push_back({box, id.rank});
    return boxes;
  }

  void add_shards(const std::string& key, const std::vector<PieceId>& ids,
                  const std::string& name) {
    const ArrayType whole = plan_[ids[0]].whole();
    const std::map<ArrayBox, PieceId> tiles = choose_tiles(ids);
    check_tiling(key, whole.shape, boxes_of(tiles));
    std::vector<StoredShard> tiling;
    tiling.reserve(tiles.size());
    for (const auto& [box, id] : tiles) tiling.push_back({box, file_of(id)});
    if (tiling.empty() || tiling[0].file != main_file) contents_.wholes[key] = name;
    const auto [known, is_new] = tilings_.try_emplace(std::move(tiling), tilings_.size());
    if (is_new) contents_.catalog.tilings.push_back(known->first);
    contents_.catalog.sharded[key] = {whole, known->second};

    std::map<PieceId, std::string> shown;
    for (const PieceId id : ids) {
      const KeyedPiece& it = plan_[id];
      const auto tile = tiles.find(it.box());
      if (byte_count(it.piece.type) == 0 ||
          (tile != tiles.end() && tile->second == plan_.owner(id)))
        continue;
      bind(key);
      const std::string own_name = key_of_rank(id.rank, shard_key(key, it.piece.start));
      contents_.rank_catalogs[id.rank].shards[key].push_back(
          {it.whole(), it.box(), show(id, own_name, shown)});
    }
  }

  const SavePlanner& plan_;
  Contents contents_;
  std::set<std::string> taken_;  // The keys that are names in the main file.
  std::map<std::vector<StoredShard>, std::size_t> tilings_;
};

}  // namespace

Contents contents_of(const SavePlanner& plan) { return ContentsMaker(plan).take(); }

}  // namespace hpsweep

#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/checkpoint/catalog.hpp"
#include "core/checkpoint/planner.hpp"

namespace hpsweep {

// What the main file of a checkpoint holds beside rank 0's own arrays. A key has the array of the
// lowest rank that has one. Another rank's array that differs from it is under key_of_rank().
struct Contents {
  struct Entry {
    std::string name;
    ArrayType type;
  };

  Catalog catalog;  // Its parts lack their fingerprints.
  std::vector<RankCatalog> rank_catalogs;
  std::map<PieceId, Entry> sent;
  std::vector<std::pair<Entry, StoredArray>> in_parts;  // Each is shown by a virtual data set.
  std::map<std::string, std::string> wholes;  // The virtual data set's name, by sharded key.
  std::vector<std::pair<std::string, std::string>> links;  // Each name, and its target.
};

// Call it after settle(). Throws if shards do not make up their array.
Contents contents_of(const SavePlanner& plan);

}  // namespace hpsweep

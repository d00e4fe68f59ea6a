#pragma once

#include <fmt/ranges.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/checkpoint/box.hpp"
#include "core/checkpoint/fingerprint.hpp"
#include "hpsweep/state.hpp"

// Which file of a checkpoint has which array, and under which name. A file is known by the rank
// whose part it is, or as `main_file`.
namespace hpsweep {

constexpr std::int64_t checkpoint_format = 2;
constexpr int main_file = -1;

// No object may have this name, since the main file has what follows in that group.
constexpr const char* own_group = "hpsweep";
constexpr const char* catalog_key = "hpsweep/catalog/all";  // The Catalog.
constexpr const char* parts_key = "hpsweep/parts";          // Rows of rank, size and CRC-32.
inline std::string rank_catalog_key(int rank) { return fmt::format("hpsweep/catalog/{}", rank); }
// For a rank's array that differs from the one under the key itself.
inline std::string key_of_rank(int rank, const std::string& key) {
  return fmt::format("hpsweep/ranks/{}/{}", rank, key);
}

// Of a shard in a part, which may have several of one array.
inline std::string shard_key(const std::string& key, const std::vector<std::int64_t>& start) {
  return fmt::format("{}/from [{}]", key, fmt::join(start, ", "));
}

struct StoredArray {
  int file = main_file;
  std::string name;

  void fields(auto& visit) { visit(file, name); }
  bool operator==(const StoredArray&) const = default;
};

struct StoredShard {
  ArrayBox box;
  int file = main_file;

  [[nodiscard]] StoredArray of(const std::string& key) const {
    return {file, file == main_file ? key : shard_key(key, box.start)};
  }
  void fields(auto& visit) { visit(box, file); }
  auto operator<=>(const StoredShard&) const = default;
};

// What every rank has to know.
struct Catalog {
  struct Sharded {
    ArrayType whole;
    std::size_t tiling = 0;

    void fields(auto& visit) { visit(whole.dtype, whole.shape, tiling); }
  };

  int ranks = 1;
  std::string binding_key;          // Of an array that needs the same number of ranks, if any does.
  std::vector<std::string> common;  // Sorted. Equal on all ranks, and in the main file.
  std::map<std::string, Sharded> sharded;
  // A model's layers are cut alike, so there are far fewer tilings than arrays.
  std::vector<std::vector<StoredShard>> tilings;
  std::map<int, Fingerprint> parts;

  void fields(auto& visit) { visit(ranks, binding_key, common, sharded, tilings, parts); }
};

// What only one rank has to know.
struct RankCatalog {
  // A shard that is no part of the array that the Catalog has under its key.
  struct OwnShard {
    ArrayType whole;
    ArrayBox box;
    StoredArray stored;

    void fields(auto& visit) { visit(whole.dtype, whole.shape, box, stored); }
  };

  std::map<std::string, StoredArray> arrays;  // Those that are not common.
  std::map<std::string, std::vector<OwnShard>> shards;

  void fields(auto& visit) { visit(arrays, shards); }
};

}  // namespace hpsweep

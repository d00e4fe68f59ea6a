#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/checkpoint/array_file_reader.hpp"
#include "core/checkpoint/catalog.hpp"
#include "core/hdf5/file.hpp"
#include "hpsweep/state.hpp"

namespace hpsweep {

// The states of the generators that the trial's code has seeded. Each rank's are loose.
constexpr const char* generators_key = "random/generators";

// A checkpoint as one rank sees it. It opens a part only when it needs an array from there. Any
// call throws DamagedCheckpoint if a file that it needs is missing or has changed.
class CheckpointReader final : public StateReader {
 public:
  struct Reading {
    int rank = 0, ranks = 1;
    std::function<void()> on_progress;  // Any thread may call it.
  };

  CheckpointReader(fs::path path, const Fingerprint& expected, Reading reading);
  CheckpointReader(const CheckpointReader&) = delete;
  CheckpointReader& operator=(const CheckpointReader&) = delete;

  // Of the whole array.
  std::optional<ArrayType> find(const std::string& key) override;
  void read(const std::string& key, const ArrayType& type, void* data) override;
  void read_shard(const std::string& key, const StatePiece& shard, void* data) override;

  // Gives the sink the bytes of that box of an array that find() has, in the stored type.
  void read_box(const std::string& key, const ArrayBox& box, const ArraySink& sink);

 private:
  struct Stored {
    ArrayBox box;
    StoredArray array;
  };

  void open_format_1(const Fingerprint& expected);
  [[nodiscard]] std::string format_1_key(const std::string& key);
  ArrayFileReader& file(int number);
  [[nodiscard]] std::optional<StoredArray> find_unsharded(const std::string& key) const;
  std::vector<Stored> sources_of(const std::string& key, const ArrayBox& box);

  fs::path path_;
  int rank_, ranks_;
  ArrayFileReader::Tools tools_;
  std::map<int, ArrayFileReader> files_;
  Catalog catalog_;
  RankCatalog own_;
  std::optional<Hdf5File> format_1_;  // It has no index, so HDF5 reads it.
};

}  // namespace hpsweep

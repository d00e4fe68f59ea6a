#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/files.hpp"
#include "core/checkpoint/array_bytes.hpp"
#include "core/checkpoint/array_index.hpp"
#include "core/checkpoint/pages.hpp"

namespace hpsweep {

[[noreturn]] void throw_damaged(const fs::path& path);

// Reads arrays from one file of a checkpoint. It throws DamagedCheckpoint rather than give a byte
// that does not match the file's fingerprint.
class ArrayFileReader {
 public:
  // What the readers of one checkpoint's files have in common.
  struct Tools {
    std::function<void()> on_progress;
    std::vector<Pages> scratch = {};  // For each thread.
  };
  // The page cache pays off only for what several ranks of a node read.
  enum class Cache { use, bypass };

  // Nothing unless the file ends in an index that `expected` vouches for.
  static std::optional<ArrayFileReader> open(const fs::path& path, const Fingerprint& expected,
                                             Tools& tools);
  // Throws unless every byte of the file is as expected.
  static void verify_whole(const fs::path& path, const Fingerprint& expected, Tools& tools);
  // Verifies all but the large chunks, each of which is verified when it is read.
  void verify_outline() const;

  [[nodiscard]] const ArrayType& type_of(const std::string& key) const;
  // Gives the sink the chunks that have any of the bytes from `begin` to `end`.
  void read(const std::string& key, std::size_t begin, std::size_t end, Cache cache,
            const ArraySink& sink) const;
  [[nodiscard]] std::string read_text(const std::string& key) const;

 private:
  ArrayFileReader(fs::path path, Fingerprint hdf5, ArrayIndex index, Tools& tools)
      : path_(std::move(path)), hdf5_(hdf5), index_(std::move(index)), tools_(&tools) {}

  fs::path path_;  // A checkpoint may have more parts than a process may have open files.
  Fingerprint hdf5_;
  ArrayIndex index_;
  Tools* tools_;
};

}  // namespace hpsweep

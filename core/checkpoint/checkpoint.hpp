#pragma once

#include <filesystem>
#include <functional>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/checkpoint/copy_buffer.hpp"
#include "core/checkpoint/fingerprint.hpp"
#include "core/hdf5/file.hpp"
#include "hpsweep/state.hpp"
#include "hpsweep/value.hpp"

namespace hpsweep {

class DamagedCheckpoint : public Error {
 public:
  using Error::Error;
};

struct CheckpointLabel {
  std::int64_t trial = 0, epoch = 0;
  Params params;
};

// The file appears whole and synced, or not at all. An array is copied if the buffer has room for
// it, and is written at once otherwise. Either way, the caller may then change it.
class CheckpointWriter final : public StateWriter {
 public:
  // `buffer` may be null.
  CheckpointWriter(std::filesystem::path path, CheckpointLabel label, CopyBuffer* buffer,
                   std::function<void()> on_progress);

  void write(const std::string& key, const ArrayType& type, const void* data) override;
  // For an array that is not in this process's memory: `fetch` puts its bytes where it is told.
  void write_fetched(const std::string& key, const ArrayType& type,
                     const std::function<void(std::span<char>)>& fetch);
  // Writes the copies, and commits the file. Another thread may call it.
  Fingerprint finish();

 private:
  struct CopiedArray {
    std::string key;
    ArrayType type;
    const char* data = nullptr;
  };

  char* place_for_copy(const std::string& key, const ArrayType& type);
  Hdf5File& file();

  CheckpointLabel label_;
  CopyBuffer* buffer_;
  std::function<void()> on_progress_;
  std::vector<CopiedArray> copies_;
  std::string fetched_;
  PendingFile pending_;
  std::optional<Hdf5File> file_;  // Opened when first needed.
};

void read_checkpoint(const std::filesystem::path& path, const Fingerprint& expected,
                     const std::function<void(StateReader&)>& load,
                     const std::function<void()>& on_progress);

}  // namespace hpsweep

#pragma once

#include <cstdint>
#include <string>

#include "core/base/files.hpp"

// A manifest notes the files of a trial's own checkpoint as they were at its report, so that
// hpsweep later deletes those and nothing else. `directory` is the sweep's, and `file` is the
// checkpoint's name in the journal.
namespace hpsweep {

// Files of less than `least_bytes` are left out, and so are never deleted. Returns the manifest's
// CRC-32.
std::uint32_t write_manifest(const fs::path& directory, const std::string& file,
                             std::uint64_t least_bytes);

// The folder of what a resume from that checkpoint needs beside it, such as the states of random
// generators. It is deleted with the checkpoint, and need not exist.
fs::path notes_of(const fs::path& directory, const std::string& file);

// Deletes a checkpoint, whoever wrote it. It spares one that has since been reported under the same
// name, by the CRC-32 of its manifest. If that is given as 0, it reads the manifest at once.
class CheckpointDeletion {
 public:
  CheckpointDeletion(fs::path directory, std::string file, std::uint32_t manifest_crc = 0);

  // What cannot be deleted stays, and is no error.
  void operator()() const;

 private:
  fs::path directory_;
  std::string file_;
  std::uint32_t manifest_crc_;
};

}  // namespace hpsweep

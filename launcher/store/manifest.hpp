#pragma once

#include <cstdint>
#include <string>

#include "core/base/files.hpp"

// A manifest notes the files of a trial's own checkpoint as they were at its report, so that
// hpsweep later deletes those and nothing else. `directory` is the sweep's, and `file` is the
// checkpoint's name in the journal.
namespace hpsweep {

// Files of less than `least_bytes` are left out, and so are never deleted.
void write_manifest(const fs::path& directory, const std::string& file, std::uint64_t least_bytes);

// The folder of what a resume from that checkpoint needs beside it, such as the states of random
// generators. It is deleted with the checkpoint, and need not exist.
fs::path notes_of(const fs::path& directory, const std::string& file);

// Deletes a checkpoint, whoever wrote it. It reads the manifest when it is constructed, so it
// spares a checkpoint that is reported under the same name before carry_out().
class CheckpointDeletion {
 public:
  CheckpointDeletion(fs::path directory, std::string file);

  // What cannot be deleted stays, and is no error.
  void carry_out() const;

 private:
  fs::path directory_;
  std::string file_, manifest_;
};

}  // namespace hpsweep

#pragma once

#include <filesystem>
#include <string>
#include <system_error>

// A checkpoint is its main file, NAME.h5. Ranks with more than a little state of their own write
// their parts to the folder NAME.parts beside it.
namespace hpsweep {

inline std::filesystem::path parts_folder(std::filesystem::path checkpoint) {
  return checkpoint.replace_extension(".parts");
}

inline std::filesystem::path part_file(const std::filesystem::path& checkpoint, int rank) {
  return parts_folder(checkpoint) / ("rank" + std::to_string(rank) + ".h5");
}

// The main file that a folder of parts belongs to. Any other path stays as it is.
inline std::filesystem::path main_file_of(std::filesystem::path path) {
  return path == parts_folder(path) ? path.replace_extension(".h5") : path;
}

// The main file goes first, so that none is ever left without its parts.
inline void remove_checkpoint(const std::filesystem::path& checkpoint) {
  std::error_code stays;
  std::filesystem::remove(checkpoint, stays);
  if (!stays) std::filesystem::remove_all(parts_folder(checkpoint), stays);
}

}  // namespace hpsweep

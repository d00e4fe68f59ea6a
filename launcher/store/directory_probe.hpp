#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include "core/base/files.hpp"
#include "slurm/findings.hpp"

namespace hpsweep {

// The directory, or the nearest above it that exists.
inline fs::path nearest_existing(fs::path directory) {
  std::error_code unknown;
  while (!fs::exists(directory, unknown) && directory.has_relative_path())
    directory = directory.parent_path();
  return directory;
}

// Why a sweep could not be written there, if it could not.
inline std::optional<std::string> why_unwritable(const fs::path& directory) {
  const fs::path existing = nearest_existing(directory);
  std::error_code unknown;
  if (!fs::is_directory(existing, unknown)) return existing.string() + " is not a directory";
  if (::access(existing.c_str(), W_OK | X_OK) == 0) return std::nullopt;
  return existing.string() + ": " + std::generic_category().message(errno);
}

inline slurm::Finding directory_finding(const fs::path& directory, const std::string& who,
                                        const std::string& what) {
  return {slurm::Severity::error, "directory",
          fmt::format("{} cannot be used by {}: {}", directory.string(), who, what),
          "set sweep.directory to a place that every node shares and you may write, such as your "
          "scratch space"};
}

}  // namespace hpsweep

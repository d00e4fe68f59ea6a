#pragma once

#include <string>

#include "core/base/files.hpp"
#include "sweep/config/config.hpp"

namespace hpsweep {

// A copy of a project's code in the sweep's directory. Trials still run in the project, and the
// file tracer serves their reads of code from the copy.
class Snapshot {
 public:
  explicit Snapshot(fs::path folder) : folder_(std::move(folder)) {}
  // The same code gives the same folder.
  static Snapshot take(const Config& config, const fs::path& root, const CodeFiles& files);

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] bool exists() const;
  // That of its files when it was taken.
  [[nodiscard]] std::string hash() const;
  // Those that it has now.
  [[nodiscard]] CodeFiles files() const;
  [[nodiscard]] LaunchCode open(const Entry& entry) const;

  // The copy of the plugin or program of that name, if it has one. It gets links to what lies
  // around the original, since it may find libraries and data from its own path.
  [[nodiscard]] std::optional<fs::path> program(const fs::path& root, const std::string& name,
                                                bool link) const;

  // A batch script names it, and may start at any time.
  void note_submission() const;
  // Deletes the snapshots beside it that are old, and that no sweep or recent script names.
  void prune_others() const;

 private:
  fs::path folder_;
};

// Of a sweep that is not running: the earlier snapshots that no sweep or recent script names.
std::vector<fs::path> unused_snapshots(const fs::path& directory);

std::string hash_of(const CodeFiles& files);

}  // namespace hpsweep

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/files.hpp"

namespace hpsweep {

// The files behind trial.checkpoint. A command writes over its checkpoint, so the journal names a
// copy of each, which the command never sees. A resume puts that copy back where it came from. All
// names are paths from the trial's directory.
class KeptSaves {
 public:
  // Where a copy came from.
  struct Origin {
    std::string name;
    std::int64_t written_at = 0;  // By the file system's clock.
    void fields(auto& visit) { visit(name, written_at); }
  };

  KeptSaves(fs::path directory, std::string pattern);

  // These two leave the directory as it was at that epoch, as far as the pattern goes. A command
  // that looks for its newest file must not find a later one, which may be half written.
  void rewind_to(const fs::path& copy, const Origin& origin, int epoch);
  void rewind_to_start();

  // Of the file, or of all in the folder. It is 0 for a file that is still as rewind_to() left it.
  [[nodiscard]] std::uint64_t new_bytes(const std::string& name) const;

  // A copy is made under a number, and is named once its epoch is known.
  Origin copy(const std::string& name, int number) const;
  void discard(int number) const;
  [[nodiscard]] fs::path keep(int number, const Origin& origin, int epoch, int run) const;
  void discard_unnamed() const;

  [[nodiscard]] std::vector<std::string> matches() const;
  // For a message.
  [[nodiscard]] std::optional<std::string> largest_file() const;

 private:
  [[nodiscard]] fs::path unnamed(int number) const;
  void discard_after(int epoch) const;

  fs::path directory_, copies_;
  std::string pattern_;
  std::optional<Origin> restored_;
};

}  // namespace hpsweep

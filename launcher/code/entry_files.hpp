#pragma once

#include <set>

#include "core/base/files.hpp"
#include "sweep/config/config.hpp"

namespace hpsweep {

// The source files that a trial runs: those that its entry names, and the project's files whose
// names appear in them, as in an import. Data, results and unrelated scripts are not among them.
struct EntryFiles {
  struct Item {
    fs::path path;
    std::uintmax_t bytes = 0;
    fs::file_time_type modified;
    std::uint32_t crc = 0;
  };

  std::vector<Item> items;
  std::string hash;  // Of their names and contents, wherever the project lies.
  std::set<std::string, std::less<>>
      words;  // In the command, and in the files' imports and strings.
  // Whether some are found through the working directory, and not by Python's imports.
  bool needs_working_directory = false;

  [[nodiscard]] bool mentions(std::string_view name) const;
  [[nodiscard]] bool changed_on_disk() const;
};

EntryFiles find_entry_files(const Config& config);

// The git work tree that holds the entry, or else its folder. Empty for a shipped plugin.
fs::path project_root(const Entry& entry);

// Whether the file is source code or settings, by its name.
bool is_source_or_settings(const fs::path& path);
bool is_within(const fs::path& path, const fs::path& folder);

// The text with its variables filled in, unless it differs from trial to trial.
std::optional<std::string> fixed_text(const std::string& text);
// The source file or the program of one's own that this argument of the command is, if any.
std::optional<fs::path> file_named_by(const Entry& entry, std::size_t position);
// Where the entry's snapshot has that file or folder of the project. Other paths stay as they are.
fs::path in_snapshot(const Entry& entry, const fs::path& path);

}  // namespace hpsweep

#pragma once

#include <map>
#include <string>

namespace hpsweep {

// The digest of each file, by its path from the project's folder.
using CodeFiles = std::map<std::string, std::string>;

// Which code a trial ran.
struct CodeVersion {
  std::string hash;    // Of the project's code and of trial.env.
  std::string commit;  // Empty outside git.
  bool dirty = false;  // Whether the work tree differed from that commit.

  // "v1a2b3c4d (git 0f3c9e1, with uncommitted changes)"
  [[nodiscard]] std::string text() const {
    if (commit.empty()) return hash;
    return hash + " (git " + commit.substr(0, 7) + (dirty ? ", with uncommitted changes)" : ")");
  }
  void fields(auto& visit) { visit(hash, commit, dirty); }
  bool operator==(const CodeVersion&) const = default;
};

}  // namespace hpsweep

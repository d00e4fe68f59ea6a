#pragma once

#include "launcher/store/status.hpp"

namespace hpsweep {

// What `hpsweep status` prints for a folder: a line for each sweep, or a list in JSON.
class SweepList {
 public:
  explicit SweepList(bool as_json) : as_json_(as_json) {}

  void add(const SweepStatus& status);
  void add_unbegun(const fs::path& directory, const std::vector<slurm::ListedJob>& queued);
  void add_unreadable(const fs::path& directory, const std::string& error);

  [[nodiscard]] std::string text() const;

 private:
  bool as_json_;
  std::vector<std::vector<std::string>> rows_{
      {"sweep", "state", "ended", "failed", "last active", "best"}};
  std::vector<std::string> objects_, errors_;
};

}  // namespace hpsweep

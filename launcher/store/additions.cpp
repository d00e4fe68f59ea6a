#include "launcher/store/additions.hpp"

#include <unistd.h>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/fields.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"

namespace hpsweep {

fs::path request_addition(const fs::path& directory, Added added) {
  added.request = fmt::format("{:.6f}-{}-{}", unix_seconds(), host_name(), ::getpid());
  make_directories(directory / layout::additions);
  fs::path path = directory / layout::additions / added.request;
  replace_file(path, encode(added));
  return path;
}

std::vector<Added> read_additions(const fs::path& directory) {
  std::vector<Added> additions;
  for (const fs::path& path : list_directory(directory / layout::additions)) {
    try {
      auto added = decode<Added>(read_file(path, Document::most_bytes).value_or(""));
      // A temporary file, or a copy, has another name than the one inside it.
      if (added.request == path.filename() && added.trials >= 1 && added.trials <= most_trials)
        additions.push_back(std::move(added));
    } catch (const Error&) {
      continue;  // It is not a file that `hpsweep add` has finished.
    }
  }
  return additions;
}

std::vector<Added> read_additions(const fs::path& directory, const History& history) {
  std::vector<Added> additions = read_additions(directory);
  std::erase_if(additions,
                [&](const Added& it) { return history.changes().has_taken(it.request); });
  return additions;
}

}  // namespace hpsweep

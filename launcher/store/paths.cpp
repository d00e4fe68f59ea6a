#include "launcher/store/paths.hpp"

#include <algorithm>
#include <set>

#include <fcntl.h>
#include "core/base/checkpoint_files.hpp"
#include "launcher/store/layout.hpp"

namespace hpsweep {

void refresh_names(const fs::path& directory) {
  for (const fs::path& folder : {directory.parent_path(), directory})
    File::try_open(folder, O_RDONLY | O_DIRECTORY);
}

bool is_there(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(fs::symlink_status(path, unknown));
}

std::vector<fs::path> list_directory(const fs::path& directory) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
    paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::string> list_checkpoints(const fs::path& directory) {
  std::set<std::string> names;
  for (const fs::path& path : list_directory(directory / layout::checkpoints))
    names.insert(main_file_of(path.filename()));
  return {names.begin(), names.end()};
}

}  // namespace hpsweep

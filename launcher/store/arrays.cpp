#include "launcher/store/arrays.hpp"

#include <fcntl.h>

#include <set>

#include "core/base/text.hpp"
#include "launcher/store/journal_file.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"

namespace hpsweep {
namespace {

fs::path superseded_mark(const fs::path& directory, const std::string& array) {
  return directory / layout::jobs / ("superseded-" + array);
}

std::set<std::string> arrays_in_journal(const fs::path& directory) {
  std::set<std::string> arrays;
  try {
    read_journal(directory, [&](const Record& record) {
      const auto* joined = std::get_if<Joined>(&record);
      if (joined && parse_number<std::int64_t>(joined->array)) arrays.insert(joined->array);
    });
  } catch (const Error&) {
    return arrays;  // A journal that is missing or damaged is just what --fresh may be for.
  }
  return arrays;
}

}  // namespace

bool prepare_fresh_start(const fs::path& directory, const std::string& array) {
  const std::set<std::string> arrays = arrays_in_journal(directory);
  if (arrays.contains(array)) return false;
  for (const std::string& earlier : arrays) {
    make_directories(directory / layout::jobs);
    const File mark(superseded_mark(directory, earlier), O_WRONLY | O_CREAT);
  }
  return true;
}

void refuse_superseded_array(const fs::path& directory, const std::string& array) {
  if (array.empty() || !is_there(superseded_mark(directory, array))) return;
  reject(
      "this task of array {0} does not start, since --fresh has moved its sweep aside; end the "
      "array's other tasks with scancel {0}",
      array);
}

}  // namespace hpsweep

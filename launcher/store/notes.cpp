#include "launcher/store/notes.hpp"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "core/base/error.hpp"
#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"

namespace hpsweep {
namespace {

constexpr const char* whole_sweep = "sweep";

}  // namespace

fs::path request_stop(const fs::path& directory, std::optional<TrialId> trial) {
  make_directories(directory / layout::requests);
  const File request(directory / layout::requests / (trial ? std::to_string(*trial) : whole_sweep),
                     O_WRONLY | O_CREAT);
  return request.path();
}

bool sweep_was_asked_to_stop(const fs::path& directory) {
  std::error_code unknown;
  return fs::exists(directory / layout::requests / whole_sweep, unknown);
}

std::vector<StopRequest> read_stop_requests(const fs::path& directory) {
  std::vector<StopRequest> requests;
  for (const fs::path& path : list_directory(directory / layout::requests)) {
    const auto trial = parse_number<TrialId>(path.filename().native());
    if (trial || path.filename() == whole_sweep) requests.push_back({path, trial});
  }
  return requests;
}

void write_heartbeats(const fs::path& directory, const Heartbeats& heartbeats) {
  std::error_code missing;
  if (heartbeats.empty()) return void(fs::remove(directory / layout::heartbeats, missing));
  PendingFile pending(directory / layout::heartbeats);
  pending.create().write(encode(heartbeats));
  pending.commit();
}

Heartbeats read_heartbeats(const fs::path& directory) {
  try {
    return decode<Heartbeats>(read_file(directory / layout::heartbeats).value_or("0"));
  } catch (const Error&) {
    return {};  // The journal has the latest report, at least.
  }
}

fs::path crash_note_path(const fs::path& directory, const std::string& job, int rank) {
  return directory / layout::crashes / fmt::format("{}-rank-{}", job, rank);
}

std::vector<CrashNote> read_crash_notes(const fs::path& directory) {
  std::vector<fs::path> paths = list_directory(directory / layout::crashes);
  std::error_code unknown;
  std::ranges::sort(paths, {},
                    [&](const fs::path& it) { return fs::last_write_time(it, unknown); });
  std::vector<CrashNote> notes;
  std::set<std::string> jobs;
  for (const fs::path& path : paths) {
    const std::string text = read_file(path).value_or("");
    const auto words = split(text, '\t');
    // Once one rank is down, MPI kills the others. So a kill counts only as its job's first note.
    const bool killed = words.size() == 4;
    const std::string name = path.filename();
    if (words.size() < 3 || (!jobs.insert(name.substr(0, name.find("rank-"))).second && killed))
      continue;
    const auto trial = parse_number<TrialId>(words[0]), run = parse_number<int>(words[1]);
    if (trial && run) notes.push_back({*trial, *run, first_line(words[2], 500), killed});
  }
  return notes;
}

}  // namespace hpsweep

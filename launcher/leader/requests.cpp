#include "launcher/leader/requests.hpp"

#include "launcher/store/additions.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"

namespace hpsweep {

void Requests::poll(double now, bool other_jobs_may_crash) {
  if (is_ready(look_)) take(look_.get());
  if (look_.valid() || !deletion_.expired() || now - looked_at_ < 0.25) return;
  looked_at_ = now;
  const bool looks_closely = now - looked_closely_at_ >= 1;
  if (looks_closely) looked_closely_at_ = now;
  looks_for_crashes_ = looks_closely && other_jobs_may_crash;
  // A note is read a second after it has appeared, by when it is whole.
  look_ = reader_.ask([directory = directory_, looks_closely, counts = looks_for_crashes_,
                       reads = looks_for_crashes_ && has_new_crash_notes_] {
    Found found{read_stop_requests(directory)};
    if (looks_closely) found.additions = read_additions(directory);
    if (counts) found.crash_notes = list_directory(directory / layout::crashes).size();
    if (reads) found.crashes = read_crash_notes(directory);
    return found;
  });
}

void Requests::take_now() { take({read_stop_requests(directory_), read_additions(directory_)}); }

void Requests::take(Found found) {
  const auto taken = std::make_shared<std::vector<fs::path>>();
  for (Added& added : found.additions) {
    const std::string name = added.request;
    if (!history_.changes().has_taken(name)) handle_(event::AddRequested{std::move(added)});
    if (history_.changes().has_taken(name)) taken->push_back(directory_ / layout::additions / name);
  }
  for (const auto& [file, trial] : found.stops) {
    if (handle_(event::StopRequested{trial})) taken->push_back(file);
  }
  if (looks_for_crashes_)
    has_new_crash_notes_ = found.crash_notes != std::exchange(crash_notes_, found.crash_notes);
  if (!found.crashes.empty()) handle_(event::Crashed{std::move(found.crashes)});

  if (taken->empty()) return;
  deletion_ = taken;
  journal_.once_synced([taken] {
    std::error_code gone;
    for (const fs::path& path : *taken) fs::remove(path, gone);
  });
}

}  // namespace hpsweep

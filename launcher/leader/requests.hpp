#pragma once

#include <functional>
#include <future>

#include "launcher/store/journal_writer.hpp"
#include "launcher/store/notes.hpp"
#include "sweep/control/events.hpp"

namespace hpsweep {

// What others leave in the directory for the leader: the requests of `hpsweep stop` and `hpsweep
// add`, and notes of crashes. A request is deleted once its effect is on the disk, so no crash
// loses it.
class Requests {
 public:
  // Returns false if the job is leaving, so that the event is for the next leader.
  using Handle = std::function<bool(const Event&)>;

  Requests(fs::path directory, const History& history, JournalWriter& journal, Handle handle)
      : directory_(std::move(directory)),
        history_(history),
        journal_(journal),
        handle_(std::move(handle)) {}

  // Call it often. It looks in the background, and hands over what the last look has found.
  void poll(double now, bool other_jobs_may_crash);
  // For what waits at the launch, and has to be known before any trial starts.
  void take_now();

 private:
  struct Found {
    std::vector<StopRequest> stops;
    std::vector<Added> additions;
    std::size_t crash_notes = 0;
    std::vector<CrashNote> crashes;
  };

  void take(Found found);

  fs::path directory_;
  const History& history_;
  JournalWriter& journal_;
  Handle handle_;
  BackgroundQueue reader_;
  std::future<Found> look_;
  std::weak_ptr<void> deletion_;  // Of the requests that were taken, until it is done.
  double looked_at_ = 0, looked_closely_at_ = 0;
  std::size_t crash_notes_ = 0;
  bool has_new_crash_notes_ = false, looks_for_crashes_ = false;
};

}  // namespace hpsweep

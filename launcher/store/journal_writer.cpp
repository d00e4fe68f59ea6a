#include "launcher/store/journal_writer.hpp"

#include <fcntl.h>

#include "core/base/duration.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/manifest.hpp"

namespace hpsweep {

void JournalWriter::OpenJournal::retry(const std::function<void()>& attempt) {
  with_retries([&] {
    try {
      attempt();
    } catch (const StorageFault&) {
      has_had_error = true;
      throw;
    }
  });
}

void JournalWriter::OpenJournal::sync(std::string_view bytes, std::uint64_t offset) {
  retry([&] {
    if (!has_had_error) file.sync();
    if (!has_had_error) return;
    file.write(bytes, offset);
    file.sync();
  });
}

JournalWriter::JournalWriter(fs::path directory, const JournalEnd& end,
                             DirectoryLock::Check check_lock)
    : directory_(std::move(directory)),
      check_lock_(std::move(check_lock)),
      journal_(new OpenJournal{File(directory_ / layout::journal, O_WRONLY | O_CREAT)}),
      unsynced_at_(end.sound_bytes) {
  journal_->file.truncate(end.sound_bytes);
  if (end.is_current_format) return;
  unsynced_ = journal_header();
  write();
  syncer_.post([directory = directory_] { with_retries([&] { sync_directory(directory); }); });
}

void JournalWriter::add_without_deleting(const std::vector<Record>& records) {
  for (const Record& record : records) append_line(unsynced_, record);
}

void JournalWriter::add(const std::vector<Record>& records) {
  add_without_deleting(records);
  for (const Record& record : records) {
    if (const auto* released = std::get_if<Released>(&record))
      once_synced(CheckpointDeletion(directory_, released->file, released->crc));
  }
}

void JournalWriter::write() {
  if (!has_unwritten()) return;
  journal_->retry([this] {
    journal_->file.write(std::string_view(unsynced_).substr(written_), unsynced_at_ + written_);
  });
  written_ = unsynced_.size();
}

void JournalWriter::start_sync(std::function<void()> then) {
  write();
  synced_at_ = steady_seconds();
  const std::uint64_t offset = unsynced_at_;
  unsynced_at_ += std::exchange(written_, 0);
  syncer_.post([journal = journal_, bytes = std::exchange(unsynced_, {}), offset,
                check_lock = check_lock_, then = std::move(then), steps = std::exchange(steps_, {}),
                cleaner = cleaner_] {
    journal->sync(bytes, offset);
    if (then || !steps.empty()) check_lock();
    if (then) then();
    for (const auto& step : steps) cleaner->post(step);
  });
}

void JournalWriter::poll() {
  constexpr double sync_seconds = 0.2;
  syncer_.rethrow();
  const bool is_due = !unsynced_.empty() && steady_seconds() - synced_at_ >= sync_seconds;
  if ((is_due || !steps_.empty()) && syncer_.idle()) start_sync();
}

}  // namespace hpsweep

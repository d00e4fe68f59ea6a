#include "launcher/store/journal_file.hpp"

#include <fcntl.h>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "sweep/history/spaces.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

constexpr double sync_seconds = 0.2;

}  // namespace

JournalEnd read_journal(const fs::path& directory, std::function<void(const Record&)> consume) {
  const File file(directory / layout::journal, O_RDONLY);
  // The parser reports any error as damage, so keep the errors by which `consume` rejects the
  // input.
  std::exception_ptr refusal;
  JournalParser parser([&](const Record& record) {
    try {
      consume(record);
    } catch (const Error& error) {
      if (error.status() == ExitStatus::bad_input) refusal = std::current_exception();
      throw;
    }
  });
  try {
    // As far as the file reaches now, since it may still be growing.
    constexpr std::uint64_t block_bytes = 1 << 20;
    for (std::uint64_t at = 0, size = file.size(); at < size; at += block_bytes)
      parser.feed(file.read(at, std::min(block_bytes, size - at)));
  } catch (const JournalDamage& damage) {
    if (refusal) std::rethrow_exception(refusal);
    const std::string path = shell_quote(file.path().string());
    fail("{} is damaged at line {}: {}; restore it from a copy, {}or start again with --fresh",
         file.path().string(), damage.line, damage.what(),
         damage.line <= 2 ? ""
                          : fmt::format("drop that line and all later ones with `cp {0} "
                                        "{0}.damaged && truncate -s {1} {0}`, ",
                                        path, damage.sound_bytes));
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", directory.string(), error.what()), error.status());
  }
  return {parser.sound_bytes(), parser.tail_is_damaged(), parser.is_current_format()};
}

StoredSweep read_sweep(const fs::path& directory, const RecordObserver& observe) {
  std::error_code missing;
  std::optional<History> history;
  refresh_names(directory);
  if (fs::is_regular_file(directory / layout::journal, missing)) {
    read_journal(directory, [&](const Record& record) {
      const auto* launched = std::get_if<Launched>(&record);
      if (!history && !launched) fail("it does not begin with a launch");
      if (launched && (!history || launched->config != history->jobs().last_launch()->config)) {
        Objective objective = read_stored_config(launched->config).objective;
        history ? history->set_objective(std::move(objective)) : void(history.emplace(objective));
      }
      history->apply(record);
      if (observe) observe(record, *history);
    });
  }
  if (!history) {
    reject("{} holds no sweep; name the directory that has its journal, such as runs/NAME",
           directory.string());
  }
  Config config =
      config_for_views(read_stored_config(history->jobs().last_launch()->config), *history);
  return {std::move(config), std::move(*history)};
}

JournalWriter::JournalWriter(fs::path directory, const JournalEnd& end,
                             DirectoryLock::Check check_lock)
    : directory_(std::move(directory)),
      check_lock_(std::move(check_lock)),
      file_(std::make_shared<File>(directory_ / layout::journal, O_WRONLY | O_CREAT | O_APPEND)) {
  file_->truncate(end.sound_bytes);
  if (end.is_current_format) return;
  file_->write(journal_header());
  syncer_.post([directory = directory_] { sync_directory(directory); });
}

void JournalWriter::append(const std::vector<Record>& records) {
  if (records.empty()) return;
  // A good line after half a line would turn a torn tail into damage.
  if (torn_) fail("cannot write {} after an earlier failure", file_->path().string());
  std::string bytes;
  for (const Record& record : records) append_line(bytes, record);
  torn_ = true;
  file_->write(bytes);
  torn_ = false;
  unsynced_ = true;
  for (const Record& record : records) {
    if (const auto* released = std::get_if<Released>(&record))
      to_delete_.emplace_back(directory_, released->file);
  }
}

void JournalWriter::delete_once_synced(const std::string& file) {
  to_delete_.emplace_back(directory_, file);
  unsynced_ = true;
}

void JournalWriter::start_sync(std::function<void()> then) {
  unsynced_ = false;
  synced_at_ = steady_seconds();
  syncer_.post([file = file_, to_delete = std::exchange(to_delete_, {}), check_lock = check_lock_,
                then = std::move(then)] {
    file->sync();
    if (then || !to_delete.empty()) check_lock();
    if (then) then();
    for (const CheckpointDeletion& deletion : to_delete) deletion.carry_out();
  });
}

void JournalWriter::poll() {
  syncer_.rethrow();
  const bool due = !to_delete_.empty() || steady_seconds() - synced_at_ >= sync_seconds;
  if (unsynced_ && due && syncer_.idle()) start_sync();
}

}  // namespace hpsweep

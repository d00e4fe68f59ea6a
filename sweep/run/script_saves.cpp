#include "sweep/run/script_saves.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"

namespace hpsweep {
namespace {

bool takes_away(const ScriptWrite& write) {
  return write.kind == ScriptWrite::Kind::leave || write.kind == ScriptWrite::Kind::remove;
}

std::string path_in_checkpoint(const ScriptWrite& write) {
  return write.path.substr(write.checkpoint.size());
}

}  // namespace

void ScriptSaves::look(const Look& look, double now) {
  if (!latest_) return;
  if (latest_->look.is_open) latest_->save.ended = now;
  latest_->look = look;
}

void ScriptSaves::line(double now) {
  ++lines_;
  if (latest() == nullptr) return;
  if (!latest_->save.next_line_at) latest_->save.next_line_at = now;
  latest_->was_closed_at_line = !is_open();
  // A file that stays open, or empty, must not hold the lines back for ever.
  if (lines_ >= latest_->save.lines_before + 2 && !is_whole(now)) drop();
}

std::optional<ScriptSave> ScriptSaves::write(const ScriptWrite& write, double now) {
  check_ranks(write);
  std::optional<ScriptSave> ended;
  if (would_end(write)) {
    // Within one epoch, the command may be cleaning up after a save that has failed.
    const bool has_gone_on = lines_ > latest_->save.lines_before || !write.by_first ||
                             write.kind == ScriptWrite::Kind::leave;
    if (is_whole(now) || (has_gone_on && is_written())) ended = take();
    drop();
  }
  if (!takes_away(write)) {
    if (!is_distrusted_) add(write, now);
  } else if (latest_ && latest_->save.checkpoint == write.checkpoint) {
    latest_->paths.erase(path_in_checkpoint(write));
  }
  return ended;
}

bool ScriptSaves::would_end(const ScriptWrite& write) const {
  if (!latest_) return false;
  const ScriptSave& save = latest_->save;
  const bool follows_line = latest_->by_first && lines_ > save.lines_before;
  if (takes_away(write)) {
    if ((save.checkpoint + '/').starts_with(write.path + '/')) return true;
    return write.checkpoint == save.checkpoint && write.kind == ScriptWrite::Kind::remove &&
           follows_line;
  }
  if (write.checkpoint != save.checkpoint || is_distrusted_) return true;
  const std::string path = path_in_checkpoint(write);
  if (latest_->paths.contains(path))
    return write.kind != ScriptWrite::Kind::change || (write.by_first && follows_line);
  // Another process, or a thread, may still be at the last save when the line is printed.
  return write.by_first && follows_line && !(previous_ && previous_->paths.contains(path));
}

void ScriptSaves::add(const ScriptWrite& write, double now) {
  if (!latest_) latest_ = Writes{{++count_, write.checkpoint}};
  if (write.by_first && !std::exchange(latest_->by_first, true)) {
    latest_->save.lines_before = lines_;
    latest_->save.began = now;
  }
  latest_->paths.insert(path_in_checkpoint(write));
  latest_->has_others = latest_->has_others || write.has_others;
  latest_->has_arrived = write.kind == ScriptWrite::Kind::arrive && write.path == write.checkpoint;
  latest_->look.is_open = true;
  latest_->was_closed_at_line = false;
}

// A resume hands one path to all ranks, and restores nothing else.
void ScriptSaves::check_ranks(const ScriptWrite& write) {
  if (write.path != write.checkpoint || takes_away(write)) return;
  std::string& file = write.by_first ? firsts_file_ : others_file_;
  if (file.empty()) file = write.path;
  if (firsts_file_.empty() || others_file_.empty() || firsts_file_ == others_file_) return;
  fail(
      "its ranks save different files that trial.checkpoint matches, {} and {}; name the folder "
      "that holds the files of all ranks",
      firsts_file_, others_file_);
}

void ScriptSaves::distrust() {
  is_distrusted_ = true;
  if (latest_ && !is_whole(latest_->save.ended)) drop();
}

const std::string* ScriptSaves::in_progress() const {
  return latest_ ? &latest_->save.checkpoint : nullptr;
}

const ScriptSave* ScriptSaves::latest() const {
  return latest_ && latest_->by_first ? &latest_->save : nullptr;
}

bool ScriptSaves::is_written() const {
  return latest() != nullptr && !is_open() && latest_->look.bytes > 0;
}

bool ScriptSaves::lacks_a_path() const {
  return previous_ ? !std::ranges::includes(latest_->paths, previous_->paths) : latest_->has_others;
}

bool ScriptSaves::is_whole(double now) const {
  // A command that has failed in a save ends within the second of these times.
  constexpr double seconds_if_as_large = 0.5, seconds_otherwise = 5;
  if (!is_written()) return false;
  // No process can be a whole epoch behind the first, with which it trains.
  if (latest_->has_arrived || has_exited_ || lines_ >= latest_->save.lines_before + 2) return true;
  if (latest_->look.is_folder && lacks_a_path()) return false;
  if (latest_->was_closed_at_line) return true;
  const double quiet = now - latest_->save.ended;
  if (previous_ && latest_->look.bytes >= previous_->look.bytes)
    return quiet >= seconds_if_as_large;
  return !latest_->look.is_folder && quiet >= seconds_otherwise;
}

ScriptSave ScriptSaves::take() {
  previous_ = std::exchange(latest_, {});
  return previous_->save;
}

}  // namespace hpsweep

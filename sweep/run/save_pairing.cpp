#include "sweep/run/save_pairing.hpp"

#include <algorithm>
#include <utility>

namespace hpsweep {
namespace {

// A shorter time may be the system's doing, and says nothing of the command.
constexpr double telling_seconds = 0.05;

}  // namespace

void SavePairing::line(double now) {
  saves_.line(now);
  line_times_.push_back(now);
  for (ScriptSave& save : copied_) save.next_line_at = save.next_line_at.value_or(now);
}

void SavePairing::write(const ScriptWrite& write, double now) {
  to_copy_ = saves_.write(write, now);
}

void SavePairing::exited(bool well) {
  if (well) saves_.exited_well();
  saves_.distrust();
  has_exited_ = well;
  has_failed_ = !well;
}

std::vector<ScriptSave> SavePairing::unpaired() const {
  std::vector<ScriptSave> saves(copied_.begin(), copied_.end());
  if (to_copy_) saves.push_back(*to_copy_);
  if (const ScriptSave* latest = saves_.latest()) saves.push_back(*latest);
  return saves;
}

double SavePairing::seconds_since_line(const ScriptSave& save) const {
  return save.began - line_times_[save.lines_before];
}

// So far, if the line has yet to come.
double SavePairing::seconds_to_line(const ScriptSave& save, double now) const {
  return save.next_line_at.value_or(now) - std::max(save.began, save.ended);
}

// The training lies on one side of a save, and the save's line on the other. Where the command
// saves in every epoch, the order of its first lines and saves tells which. Elsewhere the time
// does.
std::optional<CheckpointOrder> SavePairing::find_order(const std::vector<ScriptSave>& saves,
                                                       double now) const {
  const ScriptSave& save = saves.front();
  if (save.lines_before == 0) return order_by_first_epoch(saves, now);
  const double since = seconds_since_line(save), until = seconds_to_line(save, now);
  if (!save.next_line_at) {
    const bool trains = until > std::max(since, telling_seconds) && !saves_.is_open();
    return trains || has_exited_ ? std::optional(CheckpointOrder::after) : std::nullopt;
  }
  if (since <= std::max(until, telling_seconds)) return CheckpointOrder::after;
  if (save.lines_before > 1 || (since > 1 && since > 50 * until)) return CheckpointOrder::before;
  // Either it is slow to save after each line, or it saves before every second line.
  if (std::ranges::count(saves, 2, &ScriptSave::lines_before) > 0) return CheckpointOrder::after;
  return lines() > 2 || has_exited_ ? std::optional(CheckpointOrder::before) : std::nullopt;
}

// A save before the first line is that epoch's, unless it is of the untrained model. Then a whole
// epoch lies between it and the line, and the epoch's own save follows the line at once.
std::optional<CheckpointOrder> SavePairing::order_by_first_epoch(
    const std::vector<ScriptSave>& saves, double now) const {
  constexpr double much = 10;
  if (lines() == 0) return std::nullopt;
  const double until = seconds_to_line(saves.front(), now);
  if (until < telling_seconds) return CheckpointOrder::before;
  if (saves.size() == 1) return has_exited_ ? std::optional(CheckpointOrder::before) : std::nullopt;
  const ScriptSave& second = saves[1];
  const double since = seconds_since_line(second);
  if (has_exited_ && !second.next_line_at) return CheckpointOrder::after;
  if (much * since > until) return CheckpointOrder::before;
  if (seconds_to_line(second, now) > std::max(much * since, telling_seconds) && !saves_.is_open())
    return CheckpointOrder::after;
  return second.next_line_at ? std::optional(CheckpointOrder::before) : std::nullopt;
}

// What a command saves as it ends belongs to its last line, whatever its habit.
int SavePairing::line_of(const ScriptSave& save) const {
  const int line = save.lines_before + (habit_.order == CheckpointOrder::before ? 1 : 0);
  return has_exited_ ? std::min(line, lines()) : line;
}

// Whether the oldest save belongs to no line.
bool SavePairing::is_useless(const std::vector<ScriptSave>& saves, double now) const {
  const ScriptSave& save = saves.front();
  const bool is_replaced = saves.size() > 1 && saves[1].lines_before == save.lines_before;
  if (!habit_.order) {
    if (has_failed_) return true;
    return save.lines_before == 0 && (is_replaced || (lines() > 1 && saves.size() == 1));
  }
  const int line = line_of(save);
  if (line <= paired_ || line < passed_ || (has_failed_ && line > lines())) return true;
  if (habit_.order == CheckpointOrder::after) return false;
  // A resumed command may save what it has loaded, and nothing in its first epoch.
  const bool is_far = save.lines_before == 0 && save.next_line_at && habit_.gap_seconds &&
                      seconds_to_line(save, now) > 4 * *habit_.gap_seconds + 1;
  return is_replaced || is_far;
}

// Whether a save for the next line to pass may yet begin. One that begins later is committed alone.
bool SavePairing::awaits_save(double now) const {
  const double least_seconds = habit_.order && !has_missed_a_line_ ? 10 : 1;
  if (has_exited_ || has_failed_ || habit_.order == CheckpointOrder::before) return false;
  // While a rank waits for a verdict, it cannot time the lines.
  if (!habit_.order && now - line_times_[passed_ + 1] < least_seconds) return true;
  if (passed_ + 1 < lines()) return false;
  const double epoch_seconds = line_times_.back() - line_times_[passed_];
  const double seconds = habit_.gap_seconds ? 2 * *habit_.gap_seconds : epoch_seconds / 4;
  return now - line_times_.back() < std::max(seconds, least_seconds);
}

std::optional<SavePairing::Step> SavePairing::next(double now) {
  std::vector<ScriptSave> saves = unpaired();
  for (; !saves.empty(); saves.erase(saves.begin())) {
    const bool is_replaced = saves.size() > 1 && saves[1].lines_before == 0;
    if (!habit_.order && !is_replaced) habit_.order = find_order(saves, now);
    if (!is_useless(saves, now)) break;
    if (!copied_.empty()) {
      copied_.pop_front();
      return Discard{saves.front()};
    }
    to_copy_ ? to_copy_.reset() : saves_.drop();
  }
  if (to_copy_) return Copy{copied_.emplace_back(*std::exchange(to_copy_, {}))};
  if (saves.empty()) return pass_alone(now);
  const ScriptSave& save = saves.front();
  const int earliest_line = habit_.order ? line_of(save) : save.lines_before;
  if (earliest_line > passed_ + 1) return pass_alone(now);
  return habit_.order && earliest_line <= lines() ? pair(save, now) : std::nullopt;
}

std::optional<SavePairing::Step> SavePairing::pair(const ScriptSave& save, double now) {
  if (copied_.empty()) {
    if (!saves_.is_whole(now)) return std::nullopt;
    return Copy{copied_.emplace_back(saves_.take())};
  }
  copied_.pop_front();
  paired_ = line_of(save);
  const double gap =
      paired_ == save.lines_before ? seconds_since_line(save) : seconds_to_line(save, now);
  if (!has_exited_) habit_.gap_seconds = std::max({habit_.gap_seconds.value_or(0), gap, 0.0});
  if (paired_ == passed_) return Commit{save};
  ++passed_;
  return Pass{save};
}

std::optional<SavePairing::Step> SavePairing::pass_alone(double now) {
  if (passed_ == lines() || awaits_save(now)) return std::nullopt;
  ++passed_;
  has_missed_a_line_ = true;
  return Pass{};
}

}  // namespace hpsweep

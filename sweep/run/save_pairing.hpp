#pragma once

#include <deque>
#include <optional>
#include <variant>
#include <vector>

#include "sweep/config/entry.hpp"
#include "sweep/run/script_saves.hpp"

namespace hpsweep {

// How a command saves. It is learned once, and goes with each checkpoint.
struct SaveHabit {
  std::optional<CheckpointOrder> order;
  std::optional<double> gap_seconds;  // The longest so far between a save and its line.
  void fields(auto& visit) { visit(order, gap_seconds); }
};

// Pairs the saves of a command that knows nothing of hpsweep with its epochs' lines. A save between
// two lines belongs to the first if the command saves after its line, and otherwise to the second.
// A line is held back until its save is whole, so that a verdict finds the epoch's weights kept.
//
// After each event, and as time passes, perform next() until it gives nothing.
class SavePairing {
 public:
  struct Copy {  // The command is about to replace it, or it is about to be reported.
    ScriptSave save;
  };
  struct Discard {  // That copy belongs to no line.
    ScriptSave save;
  };
  struct Pass {  // The oldest line that is held, with the copy of its save.
    std::optional<ScriptSave> save;
  };
  struct Commit {  // A copy for the line that was passed last.
    ScriptSave save;
  };
  using Step = std::variant<Copy, Discard, Pass, Commit>;

  SavePairing(SaveHabit habit, double now) : habit_(habit), line_times_{now} {}

  // As in ScriptSaves.
  void look(const ScriptSaves::Look& look, double now) { saves_.look(look, now); }
  void line(double now);
  void write(const ScriptWrite& write, double now);
  void distrust() { saves_.distrust(); }
  // No more events follow, and no line is held any longer.
  void exited(bool well);

  std::optional<Step> next(double now);

  [[nodiscard]] const ScriptSaves& saves() const { return saves_; }
  [[nodiscard]] const SaveHabit& habit() const { return habit_; }
  [[nodiscard]] int lines() const { return static_cast<int>(line_times_.size()) - 1; }
  [[nodiscard]] bool has_paired_any() const { return paired_ > 0; }

 private:
  // Those that have yet to find their line, oldest first.
  [[nodiscard]] std::vector<ScriptSave> unpaired() const;
  [[nodiscard]] double seconds_since_line(const ScriptSave& save) const;
  [[nodiscard]] double seconds_to_line(const ScriptSave& save, double now) const;
  [[nodiscard]] std::optional<CheckpointOrder> find_order(const std::vector<ScriptSave>& saves,
                                                          double now) const;
  [[nodiscard]] std::optional<CheckpointOrder> order_by_first_epoch(
      const std::vector<ScriptSave>& saves, double now) const;
  [[nodiscard]] int line_of(const ScriptSave& save) const;
  [[nodiscard]] bool is_useless(const std::vector<ScriptSave>& saves, double now) const;
  [[nodiscard]] bool awaits_save(double now) const;
  std::optional<Step> pair(const ScriptSave& save, double now);
  std::optional<Step> pass_alone(double now);

  SaveHabit habit_;
  ScriptSaves saves_;
  std::deque<ScriptSave> copied_;
  std::optional<ScriptSave> to_copy_;
  std::vector<double> line_times_;  // The first is the start of the run.
  int passed_ = 0, paired_ = 0;     // The last line that was passed, and the last that got a save.
  bool has_missed_a_line_ = false;
  bool has_exited_ = false, has_failed_ = false;  // The first means that it has exited well.
};

}  // namespace hpsweep

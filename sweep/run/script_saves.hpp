#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace hpsweep {

// A call that a command is about to make on a file that trial.checkpoint matches.
struct ScriptWrite {
  enum class Kind {
    create,  // Or empty.
    change,
    arrive,  // By a rename or a link.
    leave,   // By a rename.
    remove
  };
  Kind kind = Kind::create;
  // Both are from the trial's directory. They are the same unless the checkpoint is a folder.
  std::string checkpoint, path;
  bool by_first = true;     // By the first of the trial's processes, which prints the metric.
  bool has_others = false;  // The trial has several.

  void fields(auto& visit) { visit(kind, checkpoint, path, by_first, has_others); }
};

// The writes that make one checkpoint. An epoch's *line* is the one with the sweep's metric.
struct ScriptSave {
  int number = 0;
  std::string checkpoint;
  int lines_before = 0;  // Before the first process began to write it.
  double began = 0, ended = 0;
  std::optional<double> next_line_at;
};

// Gathers the writes of a command that knows nothing of hpsweep into saves, and tells when a save
// is whole. A closed file is no proof, since an exception or a signal closes it too. The proof is
// that the command has renamed it into place, or has gone on.
class ScriptSaves {
 public:
  // What the latest save looks like on the disk.
  struct Look {
    bool is_open = false;  // For writing.
    bool is_folder = false;
    std::uint64_t bytes = 0;
  };

  // Events, in the order in which the command has caused them. Look before each of the others.
  void look(const Look& look, double now);
  void line(double now);
  // If the call ends the latest save, and that is whole, it returns the save. The call may destroy
  // it. Throws Error if the processes' writes do not make one checkpoint.
  std::optional<ScriptSave> write(const ScriptWrite& write, double now);
  void exited_well() { has_exited_ = true; }
  // The command is failing, or has been told to end, so that only what is whole by now counts.
  void distrust();

  // The checkpoint to look at, or null.
  [[nodiscard]] const std::string* in_progress() const;
  // The latest save, once the first process has begun it, and until it is taken.
  [[nodiscard]] const ScriptSave* latest() const;
  [[nodiscard]] bool is_open() const { return latest_ && latest_->look.is_open; }
  [[nodiscard]] bool would_end(const ScriptWrite& write) const;
  [[nodiscard]] bool is_whole(double now) const;
  // Takes the latest save, which is whole. The next ones are held against it.
  ScriptSave take();
  void drop() { latest_.reset(); }
  [[nodiscard]] bool has_seen_any() const { return count_ > 0; }

 private:
  struct Writes {
    ScriptSave save;
    std::set<std::string> paths;  // From the checkpoint.
    Look look;
    bool by_first = false, has_others = false, has_arrived = false, was_closed_at_line = false;
  };

  void add(const ScriptWrite& write, double now);
  void check_ranks(const ScriptWrite& write);
  [[nodiscard]] bool is_written() const;
  [[nodiscard]] bool lacks_a_path() const;

  std::optional<Writes> latest_, previous_;
  std::string firsts_file_,
      others_file_;  // If the checkpoint is a file: the first that each saved.
  int lines_ = 0, count_ = 0;
  bool has_exited_ = false, is_distrusted_ = false;
};

}  // namespace hpsweep

#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "launcher/store/kept_saves.hpp"
#include "launcher/worker/children/line_counters.hpp"
#include "launcher/worker/children/report_lines.hpp"
#include "launcher/worker/run/trial_run.hpp"
#include "launcher/worker/runners/environment.hpp"
#include "launcher/worker/runners/script_ranks.hpp"
#include "launcher/worker/runners/told_length.hpp"
#include "sweep/run/save_pairing.hpp"

namespace hpsweep {

// trial.checkpoint, for one run on one rank. It puts the checkpoint back for the command to resume
// from, and then stands between the command's reports and the run, to add each epoch's checkpoint.
// SavePairing decides, and this class does it.
class ScriptCheckpoints {
 public:
  // What a rank carries from one trial to the next.
  struct Memory {
    SaveHabit habit;
    bool has_warned = false;
  };

  // Collective over the slot. It corrects the path of the checkpoint in `settings`.
  ScriptCheckpoints(TrialRun& run, Memory& memory, TrialEnvironment::Settings& settings);
  ScriptCheckpoints(const ScriptCheckpoints&) = delete;
  ScriptCheckpoints& operator=(const ScriptCheckpoints&) = delete;
  ~ScriptCheckpoints();

  [[nodiscard]] const SaveGate& gate() const { return ranks_.gate(); }
  // How soon follow() is to be called again, if no output or call comes first.
  [[nodiscard]] double poll_seconds() const;

  // Gives the reports in all that the command has printed so far.
  using ReadReports = std::function<std::deque<PrintedReport>()>;
  void follow(const ReadReports& read);
  // The command is being ended by a signal, in whose handler it may save what is no epoch.
  void distrust() { pairing_.distrust(); }
  // After the command's last follow().
  void finish(bool exited_well);

 private:
  // It is stored with a checkpoint.
  struct Note {
    KeptSaves::Origin origin;
    SaveHabit habit;
    LineCounters counters;
    void fields(auto& visit) { visit(origin, habit, counters); }
  };
  struct Held {
    PrintedReport report;
    bool is_epoch = false, is_before_training = false;
  };

  static std::optional<Note> read_note(const TrialRun& run);
  [[nodiscard]] SaveHabit known_habit() const;
  [[nodiscard]] double now() const;
  void look();
  void hold(PrintedReport report);
  bool is_before_training(PrintedReport& first);
  void check_resume(PrintedReport& first) const;
  void advance();
  void report_what_is_ready();
  void report(const std::optional<ScriptSave>& save);
  fs::path keep(const ScriptSave& save, int epoch);
  void warn_of_no_save();

  TrialRun& run_;
  Memory& memory_;
  const Entry& entry_;
  ToldLength told_ = ToldLength::of(entry_);
  std::optional<Note> resumed_;
  KeptSaves kept_;
  ScriptRanks ranks_;
  double gated_seconds_ = 0;  // For which the command has waited for this rank.
  std::optional<double> gated_at_;
  double followed_at_ = 0;
  SavePairing pairing_;
  LineCounters counters_;
  std::deque<Held> held_;
  std::deque<SavePairing::Step>
      ready_;  // Each Pass and Commit, until the other ranks are ready too.
  int reported_lines_ = 0;
  std::map<int, KeptSaves::Origin> origins_;  // Of the copies, by their saves' numbers.
  std::optional<double> printed_progress_;
  bool awaits_first_line_ = true;
  double copy_seconds_ = 0;  // Since the command was last at the gate.
};

}  // namespace hpsweep

#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "launcher/worker/children/save_gate.hpp"
#include "launcher/worker/run/trial_run.hpp"
#include "sweep/run/script_saves.hpp"

namespace hpsweep {

// A command with trial.checkpoint, on all the trial's ranks. Each rank has a gate, and passes its
// calls on to rank 0, which thus sees all the writes in order with its own output.
//
// A rank that waits in a report serves no gate, and so may keep another rank's command from its
// line. So the ranks report an epoch only when all of them have its line, and rank 0 says when.
class ScriptRanks {
 public:
  struct Call {
    ScriptWrite write;
    double waited_seconds = 0;
  };
  // What this rank's processes have read of the trial's directory, in a run that resumes.
  enum class Read { nothing, other_files, checkpoint };

  // `resumed` is the checkpoint's path from the trial's directory, or empty.
  ScriptRanks(TrialRun& run, const std::string& resumed);

  [[nodiscard]] const SaveGate& gate() const { return gate_; }
  [[nodiscard]] Read read() const { return read_; }

  // On rank 0. The next call's process waits until release().
  std::optional<Call> receive();
  void release();
  bool is_writing();
  // For a moment at most. A peer learns only at its next look that a file has been closed.
  void await_closing();
  [[nodiscard]] bool have_peers_written() const { return have_peers_written_; }
  [[nodiscard]] bool have_peers_exited() const;
  // Lines are counted from 1 in each run. Ranks that print none are not waited for.
  [[nodiscard]] bool have_peers_printed(int line) const;
  void let_peers_report(int line) const;

  // On the other ranks.
  void follow_root();
  void tell_of_line() const;
  void tell_of_exit() const;
  [[nodiscard]] bool may_report(int line) const { return line <= last_line_to_report_; }

 private:
  struct Message;

  void hear_from_peers();
  std::optional<Call> receive_own();
  std::optional<Message> receive_message();
  void send(int world_rank, Message message) const;
  void tell_root(Message message) const;

  TrialRun& run_;
  SaveGate gate_;
  Read read_ = Read::nothing;

  std::optional<int> waiting_peer_;  // Peers go by their rank in the job.
  std::deque<std::pair<int, ScriptWrite>> peers_writes_;
  std::set<int> writing_peers_, exited_peers_;
  std::map<int, int> peers_lines_;
  bool have_peers_written_ = false;

  bool awaits_root_ = false, root_thinks_writing_ = false;
  int last_line_to_report_ = 0;
};

}  // namespace hpsweep

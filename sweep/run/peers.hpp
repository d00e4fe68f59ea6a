#pragma once

#include <set>
#include <string>
#include <vector>

#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// The peers whose code has gone past a report of rank 0's without making one. A rank keeps this
// from one run to the next, so that it waits for them in vain only once.
struct SilentPeers {
  std::set<int> of_rows, of_saves;
};

// A report of rank 0's, of a kind that a peer has not made yet.
struct FirstReport {
  bool is_command = false, has_checkpoint = false, needs_metrics = true, time_is_short = false;
  bool has_waited_in_vain = false;  // For an earlier row.
  double worked_seconds = 0;        // Since rank 0's previous report.
};
// How long to wait for the peer to make it too.
double patience_seconds(const FirstReport& report);

// What a trial's rank 0 knows of its other ranks' calls, and which of them it has to wait for.
//
// Code with a loop of its own may report on rank 0 alone, while the peers go on into a collective
// that needs rank 0. So rank 0 waits without limit only for a peer that has reported along with it
// so far. For a peer's first report it waits for a while, and takes that report in later if need
// be.
class Peers {
 public:
  // `silent` has to outlive it.
  Peers(int ranks, SilentPeers& silent) : peers_(ranks), silent_(silent) {}

  // Returns the peer's counts before this news.
  CallCounts receive(const PeerNews& news);

  // `root` has rank 0's counts, with the call that waits. `is_patient` ends after a while.
  [[nodiscard]] bool owe_row(const CallCounts& root, bool is_patient) const;
  [[nodiscard]] bool owe_save(const CallCounts& root) const;
  // For a save that rank 0 has asked of all that have reported its row.
  [[nodiscard]] bool owe_requested_save(const CallCounts& root) const;
  [[nodiscard]] bool owe_meeting(int meeting) const;
  [[nodiscard]] bool have_returned() const;
  // Call it when the wait for a row is over, and when all have returned.
  void note_silent(const CallCounts& root);
  // The code has trained on since rank 0's call that had these counts.
  void note_passed(const CallCounts& root);
  // After a meeting, all ranks go on from rank 0's count.
  void level(int rows);

  // Whether those that ask should_checkpoint have made a call since rank 0's had these counts.
  [[nodiscard]] bool have_passed(const CallCounts& root) const;

  // Throws Error if a peer has named another checkpoint in the same call.
  void check_same_checkpoint(const std::string& path, const CallCounts& root) const;
  // Whether any has named one in this run.
  [[nodiscard]] bool name_checkpoints() const { return name_checkpoints_; }

  [[nodiscard]] int fewest_rows(int of_root) const;
  [[nodiscard]] int most_rows() const;
  // Among the peers that have reported at least that many rows.
  [[nodiscard]] std::int64_t most_asks(int rows = 0) const;
  [[nodiscard]] const CallCounts& calls_of(int rank) const { return peers_[rank].calls; }

 private:
  struct Known {
    CallCounts calls;
    std::string checkpoint;  // Of its latest row or save.
  };

  template <class Test>
  [[nodiscard]] bool any(Test test) const;

  std::vector<Known> peers_;  // By rank. The first is not used.
  SilentPeers& silent_;
  bool name_checkpoints_ = false;
};

}  // namespace hpsweep

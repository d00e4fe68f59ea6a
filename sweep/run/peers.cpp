#include "sweep/run/peers.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"

namespace hpsweep {

// A late row only has to be corrected, while a checkpoint that is held delays a pause.
double patience_seconds(const FirstReport& report) {
  if (report.has_waited_in_vain || (!report.needs_metrics && !report.has_checkpoint)) return 0;
  if (report.is_command) return 2;  // Its output is not read meanwhile.
  const double least = report.has_checkpoint ? 10 : 5;
  return report.time_is_short ? least : std::clamp(report.worked_seconds, least, 60.0);
}

template <class Test>
bool Peers::any(Test test) const {
  for (int rank = 1; rank < std::ssize(peers_); ++rank) {
    if (test(rank, peers_[rank].calls)) return true;
  }
  return false;
}

CallCounts Peers::receive(const PeerNews& news) {
  Known& peer = peers_.at(news.rank);
  const CallCounts before = std::exchange(peer.calls, news.calls);
  if (news.calls.rows > before.rows) silent_.of_rows.erase(news.rank);
  if (news.calls.saves > before.saves) silent_.of_saves.erase(news.rank);
  if (news.calls.rows > before.rows || news.calls.saves > before.saves)
    peer.checkpoint = news.checkpoint;
  name_checkpoints_ = name_checkpoints_ || !news.checkpoint.empty();
  return before;
}

bool Peers::owe_row(const CallCounts& root, bool is_patient) const {
  return any([&](int rank, const CallCounts& peer) {
    if (peer.has_returned || peer.rows != root.rows - 1) return false;
    return peer.rows > 0 || (is_patient && !silent_.of_rows.contains(rank));
  });
}

bool Peers::owe_save(const CallCounts& root) const {
  return any([&](int rank, const CallCounts& peer) {
    const bool has_gone_on = peer.rows > root.rows || (root.asks > 0 && peer.asks > root.asks);
    if (peer.has_returned || has_gone_on || peer.saves != root.saves - 1) return false;
    return peer.saves > 0 || !silent_.of_saves.contains(rank);
  });
}

bool Peers::owe_requested_save(const CallCounts& root) const {
  return any([&](int /*rank*/, const CallCounts& peer) {
    return !peer.has_returned && peer.rows == root.rows && peer.saves < root.saves;
  });
}

bool Peers::owe_meeting(int meeting) const {
  return any([&](int /*rank*/, const CallCounts& peer) { return peer.iterations < meeting; });
}

bool Peers::have_returned() const {
  return !any([](int /*rank*/, const CallCounts& peer) { return !peer.has_returned; });
}

// A time-out proves nothing, since the peer may only be slow. A whole further epoch does.
void Peers::note_silent(const CallCounts& root) {
  for (int rank = 1; rank < std::ssize(peers_); ++rank) {
    const CallCounts& peer = peers_[rank].calls;
    if (peer.rows == 0 && root.rows > (peer.has_returned ? 0 : 1)) silent_.of_rows.insert(rank);
    if (peer.saves == 0 && root.saves > 0) silent_.of_saves.insert(rank);
  }
}

void Peers::note_passed(const CallCounts& root) {
  CallCounts later = root;
  ++later.rows;
  note_silent(later);
}

void Peers::level(int rows) {
  for (std::size_t rank = 1; rank < peers_.size(); ++rank) peers_[rank].calls.rows = rows;
}

bool Peers::have_passed(const CallCounts& root) const {
  return !any([&](int /*rank*/, const CallCounts& peer) {
    const bool is_level = peer.rows == root.rows && peer.saves == root.saves;
    return peer.asks > 0 && peer.asks <= root.asks && !is_level && !peer.has_returned;
  });
}

void Peers::check_same_checkpoint(const std::string& path, const CallCounts& root) const {
  for (int rank = 1; rank < std::ssize(peers_); ++rank) {
    const auto& [calls, checkpoint] = peers_[rank];
    if (calls.rows != root.rows || calls.saves != root.saves || checkpoint.empty()) continue;
    if (checkpoint == path) continue;
    fail(
        "its rank {} reports the checkpoint {}, and rank 0 reports {}; save the ranks' files in "
        "one "
        "folder, and report that folder on every rank",
        rank, checkpoint, path);
  }
}

int Peers::fewest_rows(int of_root) const {
  for (std::size_t rank = 1; rank < peers_.size(); ++rank)
    of_root = std::min(of_root, peers_[rank].calls.rows);
  return of_root;
}

int Peers::most_rows() const {
  int most = 0;
  for (const Known& peer : peers_) most = std::max(most, peer.calls.rows);
  return most;
}

std::int64_t Peers::most_asks(int rows) const {
  std::int64_t most = 0;
  for (const Known& peer : peers_) {
    if (peer.calls.rows >= rows) most = std::max(most, peer.calls.asks);
  }
  return most;
}

}  // namespace hpsweep

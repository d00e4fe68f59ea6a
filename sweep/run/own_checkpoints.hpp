#pragma once

#include <optional>
#include <string>

#include "sweep/run/peers.hpp"
#include "sweep/run/role.hpp"

namespace hpsweep {

// On a trial's rank 0: commits the checkpoints that the trial's own code has saved.
//
// A checkpoint counts once every rank has got past it. If a peer has made no call by the end of
// rank 0's patience, it either saves nothing or is stuck in its write. The checkpoint is then
// *held* until the code has trained on, which it could not do without that peer.
class OwnCheckpoints {
 public:
  // `peers` has to outlive it.
  OwnCheckpoints(const RunParts& parts, Peers& peers) : run_(parts), peers_(peers) {}

  // These add steps to the agenda. `calls` are rank 0's, up to the one that has named the path.
  void adopt(const std::string& path, const CallCounts& calls);
  void commit_between_reports(const std::string& path, const CallCounts& calls);
  void commit_on_request(const std::string& path, const CallCounts& calls, double asked_at);

  void adopted(Checkpoint checkpoint) { adopted_ = std::move(checkpoint); }
  // After adopt(), for the report that is to commit it.
  std::optional<Checkpoint> take_adopted(int epoch);

  void hold(const std::string& path, const CallCounts& calls);
  // Whether one is held, and all the peers that look out for checkpoints have got past it.
  [[nodiscard]] bool held_is_passed() const { return held_ && peers_.have_passed(held_->calls); }
  // Adds the steps, and returns whether one was held.
  bool commit_held();

 private:
  struct Held {
    std::string path;
    int epoch = 0;
    CallCounts calls;
  };

  RunParts run_;
  Peers& peers_;
  std::optional<Checkpoint> adopted_;
  std::optional<Held> held_;
};

}  // namespace hpsweep

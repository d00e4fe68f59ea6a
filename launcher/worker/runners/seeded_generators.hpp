#pragma once

#include <string>
#include <vector>

#include "core/comm/trial_communicator.hpp"
#include "hpsweep/state.hpp"

namespace hpsweep {

// Checkpoints the random generators that the trial's code has seeded. Only rank 0 saves, but each
// rank has its own. A rank's states are bytes that only its framework reads; none means that its
// code has seeded none.
class SeededGenerators {
 public:
  explicit SeededGenerators(TrialCommunicator& comm) : comm_(comm) {}

  // Collective, at the end of each epoch.
  void share(const std::string& states, int epoch);
  // On rank 0, whose own states are then later than those that it has shared.
  void save(StateWriter& writer, std::string own_states);
  [[nodiscard]] std::string load(StateReader& reader) const;

 private:
  TrialCommunicator& comm_;
  std::vector<std::string> states_;  // By rank.
};

}  // namespace hpsweep

#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "core/checkpoint/array_bytes.hpp"
#include "core/checkpoint/planner.hpp"
#include "hpsweep/state.hpp"

namespace hpsweep {

// One rank's state, while a checkpoint is taken of it. All ranks make the same calls, in the same
// order, so each call may be collective.
class StateSource {
 public:
  // `array` is valid only during the call.
  using Take = std::function<void(int index, const ArrayBytes& array)>;
  enum class Pass { first, last };

  virtual ~StateSource() = default;
  virtual Description describe() = 0;
  // Calls `take` for each of these pieces, in their order, which is that of the description.
  virtual void fetch(std::span<const int> indices, Pass pass, const Take& take) = 0;
};

// The state that a function gives to a StateWriter. Its arrays last only as long as its calls, so
// it is called again for each pass.
class WrittenState final : public StateSource {
 public:
  using Save = std::function<void(StateWriter&)>;

  explicit WrittenState(Save save) : save_(std::move(save)) {}

  Description describe() override;
  void fetch(std::span<const int> indices, Pass pass, const Take& take) override;

 private:
  Save save_;
  std::vector<KeyedPiece> pieces_;
};

}  // namespace hpsweep

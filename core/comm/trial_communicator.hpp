#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/step.hpp"
#include "hpsweep/communicator.hpp"

namespace hpsweep {

// The MPI communicator of one slot, which keeps its ranks in step.
//
// Before any collective, the ranks compare what they are about to do in one small all-reduce that
// always has the same shape. A rank that throws or returns answers that comparison with "the end
// of the trial". So the others learn of it at their next step, no real collective is ever left
// half-posted or mismatched, and the communicator serves the next trial as it is.
class TrialCommunicator final : public Communicator {
 public:
  // Collective over the whole job. An idle rank has no slot. Ranks are ordered by `rank`.
  TrialCommunicator(std::optional<int> slot, int rank);
  ~TrialCommunicator() override;

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;

  // `on_step` is called before each step. If it throws, this rank does not take the step.
  void begin_trial(std::function<void()> on_step);

  // Collective. Returns the bitwise OR of the ranks' `flags`. Throws TrialOver if they are out of
  // step.
  std::uint64_t agree(const Step& step, std::uint64_t flags = 0);
  // Collective, and they throw as agree() does. Only rank 0 has the lists, which are by rank.
  std::vector<std::string> gather(const Step& step, std::string text);
  std::string scatter(const Step& step, std::vector<std::string> texts);

  struct TrialEnd {
    bool explained = false;  // Some rank knows why the trial ended, and has said so.
    // On rank 0, if they were out of step and nobody knows why: what each was doing.
    std::vector<std::string> steps;
  };
  // Collective, on every rank however its trial ended.
  TrialEnd end_trial(bool knows_why);
  [[nodiscard]] bool out_of_step() const;

  // Makes waits throw Error after this steady_seconds(). After such a throw, the communicator
  // cannot be used again.
  void set_deadline(std::optional<double> deadline);

  // Any thread may call it. It ends every wait, for good: steps then throw TrialOver, and a trial's
  // end waits for no other rank.
  void close();
  [[nodiscard]] bool is_closed() const;

  // Any thread may ask.
  [[nodiscard]] StepPosition position() const;

  void broadcast(const Buffer& buffer, int root) override;
  void start_all_reduce(const Buffer& buffer, Reduction reduction,
                        std::shared_ptr<void> owner) override;
  void finish(void* stream) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hpsweep

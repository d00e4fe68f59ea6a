#pragma once

#include <functional>

#include "core/base/error.hpp"
#include "launcher/system/channels.hpp"

namespace hpsweep {

// Thrown on every rank together, so that all can leave MPI in good order. Only rank 0's has a text.
class Refusal : public Error {
 public:
  using Error::Error;
};

// Thrown on rank 0 alone.
class RanksMissing : public std::runtime_error {
 public:
  RanksMissing(std::vector<int> missing, const std::string& message)
      : std::runtime_error(message), ranks(std::move(missing)) {}
  std::vector<int> ranks;
};

// The steps of start-up, which all ranks take together. It uses no MPI collective, since one that
// hangs cannot tell who is missing.
class Rendezvous {
 public:
  Rendezvous(World& world, double timeout_seconds)
      : world_(world), timeout_seconds_(timeout_seconds) {}

  struct Answer {
    ExitStatus status = ExitStatus::done;
    std::string text;  // What the step returned, or else threw.
    void fields(auto& visit) { visit(status, text); }
  };

  // Begins a step, and sets an alarm in case this rank hangs in it. Messages say "while {doing}".
  void begin(std::string_view doing, std::optional<double> seconds = {});

  // Runs `step` on every rank. Rank 0 gets all answers, by rank; the others go straight on.
  std::vector<Answer> gather(const std::function<std::string()>& step);
  // Rank 0 runs `decide`, and each rank gets its text: the first, if there is only one. If `decide`
  // throws, every rank throws Refusal.
  std::string scatter(const std::function<std::vector<std::string>()>& decide);
  // Throws Refusal on every rank if `step` throws on any.
  void together(std::string_view doing, const std::function<void()>& step);

  // Throws the first failure among the answers, naming its ranks unless rank 0 is one of them.
  void throw_first_failure(const std::vector<Answer>& answers) const;
  // For messages, once the nodes are known.
  void set_namer(std::function<std::string(const std::vector<int>&)> namer) {
    name_ = std::move(namer);
  }

  [[nodiscard]] double timeout_seconds() const { return timeout_seconds_; }

 private:
  World& world_;
  double timeout_seconds_, step_seconds_ = 0, step_began_ = 0;
  std::string doing_;
  std::function<std::string(const std::vector<int>&)> name_ = ranks_text;
};

}  // namespace hpsweep

#pragma once

#include "launcher/children/child.hpp"
#include "launcher/children/port.hpp"
#include "launcher/training/session.hpp"
#include "sweep/placeholders.hpp"

namespace hpsweep {

// What a Python or command trial is told of itself and of its place: as torchrun would, for the
// trial and not for the job.
class Surroundings {
 public:
  // `placement` is null on a login node.
  Surroundings(const Config& config, const Placement* placement);

  struct Briefing {
    Fillings fillings;
    Variables variables;  // Those that change from trial to trial.
    std::optional<Port> port;
  };
  // Collective over the slot.
  [[nodiscard]] Briefing brief(Session& session) const;
  // For a trial that might be, to try the entry out with.
  [[nodiscard]] Briefing rehearsal() const;

  // Runs `command` through the wrapper.
  [[nodiscard]] Child::Recipe recipe(const Briefing& briefing,
                                     const std::vector<std::string>& command) const;
  // Makes it, if it is the trial's own.
  [[nodiscard]] std::string working_directory(const Briefing& briefing) const;

 private:
  void share_gpus(const Placement& placement, std::vector<const slurm::RankPlan*>& neighbours);
  [[nodiscard]] Briefing brief(const Assignment& assignment, const fs::path& directory,
                               const std::optional<fs::path>& resume_from,
                               std::optional<int> port) const;

  const Config& config_;
  bool on_login_node_;
  Variables attributes_, variables_;
};

// The message for a wrapper that does not pass a variable on.
std::string dropped_variable_text(std::string_view name);

}  // namespace hpsweep

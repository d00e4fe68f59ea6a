#pragma once

#include "launcher/worker/children/child.hpp"
#include "launcher/worker/children/port.hpp"
#include "launcher/worker/run/trial_run.hpp"
#include "sweep/config/placeholders.hpp"

namespace hpsweep {

// What a Python or command trial is told of itself and of its place: as torchrun would, for the
// trial and not for the job.
class TrialEnvironment {
 public:
  // `placement` is null on a login node.
  TrialEnvironment(const Config& config, const Placement* placement);

  // Before each run. Returns whether its slot or its share of a GPU changes any variable.
  bool move_to(const TrialRun& run);

  struct Settings {
    PlaceholderValues placeholders;
    Variables variables;  // Those that change from trial to trial.
    std::optional<Port> port;

    void resume_from(const fs::path& checkpoint) {
      variables["HPSWEEP_RESUME_FROM"] = placeholders.attributes["resume_from"] = checkpoint;
    }
  };
  // Collective over the slot.
  [[nodiscard]] Settings settings_for(TrialRun& run) const;
  // For a trial that might be, to try the entry out with.
  [[nodiscard]] Settings dry_run_settings() const;

  // Runs `command` through the wrapper.
  [[nodiscard]] Child::Options options(const Settings& settings,
                                       const std::vector<std::string>& command) const;
  // The same for people to read: it has only the variables that describe the trial, and leaves each
  // ${VARIABLE} of the user's to the shell.
  [[nodiscard]] Child::Options shown_options(const Settings& settings) const;
  // Makes it, if it is the trial's own.
  [[nodiscard]] std::string working_directory(const Settings& settings) const;

 private:
  void describe_place(const slurm::RankPlan& self, const std::vector<slurm::RankPlan>& slot);
  void share_gpus(const slurm::RankPlan& self, std::vector<const slurm::RankPlan*>& neighbours);
  [[nodiscard]] Settings settings_for(const Assignment& assignment, const fs::path& directory,
                                      const std::optional<fs::path>& resume_from, double progress,
                                      std::optional<int> port) const;

  const Config& config_;
  bool on_login_node_;
  Variables common_;  // To all places.
  int slot_ = 0;
  double gpu_share_;
  Variables attributes_, variables_;
};

// This process's variables, without those of MPI and of the SLURM step.
Variables inherited_variables();

// The message for a wrapper that does not pass a variable on.
std::string dropped_variable_text(std::string_view name);

}  // namespace hpsweep

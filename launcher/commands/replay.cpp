#include "sweep/study/replay.hpp"

#include <algorithm>
#include <array>

#include "launcher/commands/commands.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/store/journal_file.hpp"
#include "launcher/store/layout.hpp"

namespace hpsweep {
namespace {

bool sets_size_of_job(const std::string& assignment) {
  constexpr std::array keys{"slurm.nodes", "slurm.ntasks", "slurm.gpus", "slurm.gres",
                            "slurm.array"};
  return std::ranges::any_of(keys, [&](const char* key) { return assignment.starts_with(key); });
}

// The job makes the replay's config anew, as the same command would by hand.
void make_replay(slurm::BatchJob& job, const Arguments& arguments, std::vector<std::string> what) {
  job.command = "replay";
  job.config_text.reset();
  job.arguments.front() = fs::canonical(arguments.directory);
  job.arguments.insert(job.arguments.begin() + 1, what.begin(), what.end());
  if (std::ranges::none_of(arguments.overrides, sets_size_of_job)) slurm::shrink_to_trials(job);
}

}  // namespace

ExitStatus replay_command(const Arguments& arguments) {
  const bool of_top = arguments.top || arguments.repeats;
  if (!of_top && arguments.named_trial.empty())
    reject("name a trial by its number or as best, or pass --top K; see hpsweep replay --help");
  const int top = arguments.top.value_or(3), repeats = arguments.repeats.value_or(5);
  TrialId trial = 0;
  std::optional<CodeVersion> code;
  ConfigSource source = config_source(arguments);
  // This name has no folder, so a relative path in --set starts from the caller's directory.
  source.file = "the replay's config";
  source.is_replay = true;
  source.replayed_code = [&] { return code; };
  source.text = [&] {
    const StoredSweep sweep = read_sweep(arguments.directory);
    const std::vector<TrialId> trials = of_top
                                            ? top_trials(sweep.history, sweep.config.repeats, top)
                                            : std::vector{named_trial(sweep, arguments)};
    trial = trials.front();
    if (const CodeVersion* ran = sweep.history.jobs().code_of(sweep.history[trial])) code = *ran;
    if (of_top) {
      return top_replay_config(sweep.history, trials, repeats,
                               fs::canonical(arguments.directory) / layout::top_replay,
                               arguments.overrides);
    }
    return replay_config(sweep.history, trial,
                         fs::canonical(arguments.directory) / fmt::format("replay-{}", trial),
                         arguments.overrides);
  };
  if (!arguments.sbatch) return run_sweep(source);
  return print_batch_script(source, [&](slurm::BatchJob& job) {
    using Words = std::vector<std::string>;
    make_replay(job, arguments,
                of_top ? Words{"--top", std::to_string(top), "--repeats", std::to_string(repeats)}
                       : Words{std::to_string(trial)});
  });
}

}  // namespace hpsweep

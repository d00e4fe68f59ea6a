#include "sweep/study/replay.hpp"

#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/store/journal_file.hpp"
#include "launcher/store/layout.hpp"
#include "sweep/history/repeats.hpp"

namespace hpsweep {
namespace {

TrialId chosen_trial(const StoredSweep& sweep, const Arguments& arguments) {
  if (lower_case(arguments.replayed) == "best") {
    const auto won = winner(sweep.history, sweep.config.repeats);
    if (!won) reject("no trial in {} has a score yet; name one by its number", arguments.directory);
    return won->trial;
  }
  const TrialId trial = parse_number<TrialId>(arguments.replayed).value_or(-1);
  if (trial < 0 || trial >= sweep.history.size()) {
    reject("{} has no trial {}; give a number from trials.csv, or best", arguments.directory,
           first_line(arguments.replayed, 60));
  }
  return trial;
}

}  // namespace

ExitStatus replay_command(const Arguments& arguments) {
  const bool of_top = arguments.top || arguments.repeats;
  if (!of_top && arguments.replayed.empty())
    reject("name a trial by its number or as best, or pass --top K; see hpsweep replay --help");
  std::optional<CodeVersion> code;
  ConfigSource source = config_source(arguments);
  // This name has no folder, so a relative path in --set starts from the caller's directory.
  source.file = "the replay's config";
  source.is_replay = true;
  source.replayed_code = [&] { return code; };
  source.text = [&] {
    const StoredSweep sweep = read_sweep(arguments.directory);
    const std::vector<TrialId> trials =
        of_top ? top_trials(sweep.history, sweep.config.repeats, arguments.top.value_or(3))
               : std::vector{chosen_trial(sweep, arguments)};
    const TrialId trial = trials.front();
    if (const CodeVersion* ran = sweep.history.jobs().code_of(sweep.history[trial])) code = *ran;
    if (of_top) {
      return top_replay_config(sweep.history, trials, arguments.repeats.value_or(5),
                               fs::canonical(arguments.directory) / layout::top_replay,
                               arguments.overrides);
    }
    return replay_config(sweep.history, trial,
                         fs::canonical(arguments.directory) / fmt::format("replay-{}", trial),
                         arguments.overrides);
  };
  return run_sweep(source);
}

}  // namespace hpsweep

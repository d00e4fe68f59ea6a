#include <unistd.h>

#include <CLI/CLI.hpp>

#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/system/streams.hpp"
#include "slurm/findings.hpp"

namespace hpsweep {
namespace {

using Command = ExitStatus (*)(const Arguments&);

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", version_text, "Show the version, and what was built in");
    app_.footer(
        "The word `run` may be left out:\n  srun hpsweep config.toml\nTo run the sweep as a batch "
        "job:\n  hpsweep sbatch config.toml | sbatch\nFor a command's options:\n  hpsweep COMMAND "
        "--help");

    add("init", init_command, "Write an example config and training script into this directory",
        "hpsweep init python")
        ->add_option("KIND", arguments_.kind,
                     "A Python function (the default), any command, or a C++ plugin")
        ->transform(CLI::IsMember({"python", "command", "plugin"}, CLI::ignore_case));

    add_ranks(*add_with_config("run", run_command,
                               "Start the sweep, or resume it if it has run before",
                               "srun hpsweep config.toml --set sweep.trials=200\n"
                               "  hpsweep config.toml --ranks 4"));

    auto* check =
        add_with_config("check", check_command,
                        "Check the config, the code and the job's resources, without training",
                        "hpsweep check config.toml\n  srun hpsweep check config.toml");
    add_ranks(*check);
    check->add_flag("--json", arguments_.json,
                    "Print the problems found, and each rank's CPUs and GPUs, as JSON");
    check->add_flag("--directory", arguments_.only_directory, "Only print the sweep's directory");

    add_with_config("sbatch", sbatch_command,
                    "Print a batch script from the config's [slurm] table",
                    "hpsweep sbatch config.toml | sbatch")
        ->add_flag("--commented", arguments_.commented, "Explain each part of the script");

    auto* status =
        add_with_directory("status", status_command, "Show a sweep's progress and its best trials",
                           "hpsweep status runs/fashion\n  hpsweep status runs");
    status->get_option("DIR")
        ->description("The sweep's directory, its config file, or a folder of sweeps")
        ->required(false)
        ->default_val(".");
    auto* json = status->add_flag("--json", arguments_.json, "Print JSON");
    auto* get =
        status->add_option("--get", arguments_.get, "Print one field of the JSON, for a script")
            ->check(CLI::IsMember({"state", "reason", "signal", "progress", "job"}))
            ->excludes(json);
    status->add_option("--job", arguments_.job, "With --get: answer for this one SLURM job")
        ->type_name("ID")
        ->needs(get);
    status->add_flag("--trials", arguments_.lists_trials, "Print all trials in full, as JSON")
        ->excludes(get);
    status->add_flag("--watch", arguments_.watch, "Keep refreshing until the sweep stops running");

    auto* report = add_with_directory(
        "report", report_command, "Write DIR/report.html, a page that needs no network",
        "hpsweep report runs/fashion\n  hpsweep report runs/adam runs/sgd");
    report->add_option("MORE", arguments_.more_directories,
                       "Other sweeps to compare it with, in DIR/comparison.html");
    report->add_option("-o,--output", arguments_.output, "Write the page to this file instead")
        ->type_name("FILE");
    report->add_flag("--watch", arguments_.watch,
                     "Keep the page current until the sweep stops running; an open page follows");

    auto* logs =
        add_with_directory("logs", logs_command, "Print what a trial has printed",
                           "hpsweep logs runs/fashion best\n  hpsweep logs config.toml 7 -f");
    logs->add_option("TRIAL", arguments_.named_trial, "The trial's number, or the word best")
        ->required();
    logs->add_flag("-f,--follow", arguments_.watch, "Keep printing until the trial has ended");

    auto* clean = add_with_directory(
        "clean", clean_command, "Delete the checkpoints and files of ended trials, but the best",
        "hpsweep clean runs/fashion --keep 1 --dry-run");
    clean
        ->add_option("--keep", arguments_.keep,
                     "How many of the best trials keep theirs; checkpoint.keep by default")
        ->type_name("K")
        ->check(CLI::Range(std::int64_t{0}, most_trials));
    clean->add_flag("--dry-run", arguments_.dry_run, "Only list what would be deleted");

    add_with_directory("stop", stop_command,
                       "Save checkpoints and interrupt the sweep, or stop one trial",
                       "hpsweep stop runs/fashion 17")
        ->add_option("TRIAL", arguments_.trial, "Stop only the trial with this number");

    auto* addition = add_with_directory(
        "add", add_command, "Add trials to a sweep that is running or has ended",
        "hpsweep add runs/fashion lr=0.003 optimizer=sgd\n  hpsweep add runs/fashion --trials 50");
    auto* point = addition->add_option(
        "POINT", arguments_.point,
        "Add one trial with these NAME=VALUE pairs; other parameters are random");
    addition
        ->add_option("--trials", arguments_.trials,
                     "Add this many trials, with values that the searcher chooses")
        ->check(CLI::Range(std::int64_t{1}, most_trials))
        ->excludes(point);

    auto* replay = add_with_directory(
        "replay", replay_command, "Train a trial again, or the best few with new seeds",
        "hpsweep replay runs/fashion best --set sweep.epochs=50\n"
        "  hpsweep replay runs/fashion --top 3 --repeats 5 --sbatch | sbatch");
    auto* replayed =
        replay->add_option("TRIAL", arguments_.named_trial, "The trial's number, or the word best");
    replay
        ->add_option("--top", arguments_.top,
                     "Instead of one TRIAL, train the best K again; 3 by default")
        ->type_name("K")
        ->check(CLI::Range(1, 1000))
        ->excludes(replayed);
    replay
        ->add_option("--repeats", arguments_.repeats,
                     "How many new seeds each of the best K gets; 5 by default")
        ->type_name("R")
        ->check(CLI::Range(1, 10'000))
        ->excludes(replayed);
    replay->add_flag("--fresh", arguments_.fresh,
                     "Start over, and keep the earlier replay under a dated name");
    replay->add_flag("--retry-failed", arguments_.retry_failed,
                     "Run the replay's failed trials again");
    replay->add_flag("--join", arguments_.join, "Work on it together with any jobs that run it");
    add_overrides(*replay);
    replay->add_flag("--sbatch", arguments_.sbatch, "Only print a batch script for the replay")
        ->excludes(add_ranks(*replay));
  }

  ExitStatus run(std::vector<std::string> words, bool prints) {
    if (words.empty()) {
      if (!prints) return ExitStatus::done;
      write_error(app_.help());
      return ExitStatus::bad_input;
    }
    if (means_run(words.front())) words.insert(words.begin(), "run");
    try {
      app_.parse(std::vector(words.rbegin(), words.rend()));
    } catch (const CLI::CallForVersion& version) {
      if (prints) write_out(version.what());
      return ExitStatus::done;
    } catch (const CLI::CallForHelp&) {
      if (prints) write_out(app_.help());
      return ExitStatus::done;
    } catch (const CLI::ParseError& error) {
      reject("{}; see hpsweep {} --help", error.what(), words.front());
    }
    const std::string name = app_.get_subcommands().front()->get_name();
    const bool needs_every_rank =
        name == "run" || name == "check" || (name == "replay" && !arguments_.sbatch);
    if (!prints && !needs_every_rank) return ExitStatus::done;
    if (const auto status =
            arguments_.ranks ? run_as_ranks(*arguments_.ranks, words) : std::nullopt)
      return *status;
    if (prints) arguments_.directory = sweep_directory(arguments_.directory);
    return commands_.at(name)(arguments_);
  }

 private:
  [[nodiscard]] bool means_run(const std::string& word) const {
    if (commands_.contains(word) || word == "--version" || word == "--help" || word == "-h")
      return false;
    std::vector<std::string> names;
    names.reserve(commands_.size());
    for (const auto& command : commands_) names.push_back(command.first);
    if (word.find_first_of("./-") != word.npos || ::access(word.c_str(), F_OK) == 0) return true;
    const auto near = nearest_word(word, names);
    reject("{} is neither a command nor a config file; {}", first_line(word, 60),
           near ? fmt::format("did you mean {}?", *near) : "see hpsweep --help");
  }

  CLI::App* add(const char* name, Command command, const char* purpose,
                const std::string& example) {
    commands_[name] = command;
    return app_.add_subcommand(name, purpose)->footer("Example:\n  " + example);
  }

  CLI::App* add_with_config(const char* name, Command command, const char* purpose,
                            const char* example) {
    CLI::App* app = add(name, command, purpose, example);
    app->add_option("CONFIG", arguments_.config, "The sweep's config, a TOML file")->required();
    add_overrides(*app);
    app->add_flag("--fresh", arguments_.fresh,
                  "Start over, and keep the earlier results under a dated name");
    app->add_flag("--retry-failed", arguments_.retry_failed, "Run the failed trials again");
    app->add_flag("--accept-changes", arguments_.accept_changes,
                  "Resume although the parameters, searcher, scheduler or epochs have changed");
    app->add_flag("--join", arguments_.join,
                  "Work on the sweep together with any jobs that already run it");
    app->add_flag("--stdin", arguments_.config_from_stdin,
                  "Read CONFIG's text from standard input, as a batch script does");
    return app;
  }

  CLI::Option* add_ranks(CLI::App& app) {
    return app.add_option("--ranks", arguments_.ranks, "Start this many ranks on this machine")
        ->type_name("N")
        ->check(CLI::Range(1, 4096));
  }

  void add_overrides(CLI::App& app) {
    app.add_option("--set", arguments_.overrides,
                   "Override a key of the config, as in params.lr=0.01")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  CLI::App* add_with_directory(const char* name, Command command, const char* purpose,
                               const char* example) {
    CLI::App* app = add(name, command, purpose, example);
    app->add_option("DIR", arguments_.directory, "The sweep's directory, or its config file")
        ->required();
    return app;
  }

  CLI::App app_{"Hyperparameter sweeps on SLURM clusters.", "hpsweep"};
  Arguments arguments_;
  std::map<std::string, Command> commands_;
};

int run_program(std::vector<std::string> words) {
  const bool prints = slurm::prints_for_job(slurm::current_environment());
  try {
    return static_cast<int>(CommandLine().run(std::move(words), prints));
  } catch (const std::exception& thrown) {
    const ExitStatus status = exit_status_of(thrown);
    // Every rank finds the same mistake in usage. The first to exit with a failure gets the others
    // killed, so only the rank that prints the message may fail.
    if (!prints && status == ExitStatus::bad_input) return 0;
    write_error(fmt::format("hpsweep: {}\n", thrown.what()));
    return static_cast<int>(status);
  }
}

}  // namespace
}  // namespace hpsweep

int main(int argc, char** argv) { return hpsweep::run_program({argv + 1, argv + argc}); }

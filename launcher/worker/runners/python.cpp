#include "launcher/worker/runners/python.hpp"

#include "core/base/text.hpp"
#include "launcher/code/code_watcher.hpp"
#include "launcher/system/procfs.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/system/timeouts.hpp"
#include "launcher/worker/runners/child_failure.hpp"
#include "launcher/worker/runners/environment.hpp"
#include "launcher/worker/runners/preload.hpp"
#include "launcher/worker/runners/python_trial.hpp"

namespace hpsweep {
namespace {

// What python/hpsweep/_frameworks/optuna_trial.py needs of the config, as JSON.
std::string optuna_settings(const Config& config, TrialId configuration) {
  Value::Table goals;
  for (const Goal& goal : config.objective.goals()) goals.push_back({goal.metric, {goal.maximize}});
  Value::List constrained, declared;
  for (const Threshold& rule : config.objective.constraints) constrained.push_back({rule.metric});
  for (const Parameter& parameter : config.space.all()) declared.push_back({parameter.name});
  // A configuration's repeats have different seeds, and must draw the same values.
  const auto seed = Random(config.seed).fork("ask").fork(configuration).next() >> 1;
  const bool centred = configuration == 0 && config.search.centred;
  return to_json({Value::Table{{"centred", {centred}},
                               {"name", {config.name}},
                               {"goals", {goals}},
                               {"constrained", {constrained}},
                               {"declared", {declared}},
                               {"search", {config.search.name}},
                               {"scheduler", {config.scheduler.name}},
                               {"seed", {static_cast<std::int64_t>(seed)}}}});
}

class PythonRunner final : public Runner {
 public:
  PythonRunner(const Config& config, const Placement* placement)
      : config_(config),
        entry_(config.trial.entry),
        environment_(config, placement),
        code_(config),
        preload_(config, placement, code_),
        is_root_(placement && placement->self.rank == placement->slot.front().rank) {
    // Nothing captures the output yet.
    const auto listen = [this] {
      while (read_available(Capture::pipe().reader.descriptor(), early_output_)) {
        if (early_output_.size() > 1 << 20) early_output_.erase(0, 1 << 19);
        // The import may stop at a breakpoint.
        if (entry_.code.reads_input) write_out(std::exchange(early_output_, {}));
      }
    };
    try {
      start(environment_.dry_run_settings(), listen);
    } catch (const Error& error) {
      listen();
      const std::size_t traceback = early_output_.rfind("Traceback (most recent call last)");
      reject("{}{}", error.what(),
             traceback != early_output_.npos
                 ? "\n" + valid_utf8(trim(early_output_.substr(traceback)))
             : interpreter_ && interpreter_->pid() == 0 ? last_error_line(early_output_)
                                                        : "");
    }
    listen();
    if (!config.trains_one_model()) early_output_.clear();  // It is no trial's.
  }

  void run(TrialRun& run) override {
    const TrialEnvironment::Settings settings = environment_.settings_for(run);
    if (!early_output_.empty()) run.capture().add(std::exchange(early_output_, {}));
    if (interpreter_ && (interpreter_->child().has_ended() || identity(settings) != identity_))
      retire();
    if (!interpreter_) {
      start(settings, [&] { run.heartbeat(); });
      run.restart_clock();
    }
    run.context().activity.busy_task = interpreter_->pid();
    run.context().activity.keeper = interpreter_->child().keeper();
    if (edited_code_) run.note_edited_code(*edited_code_);

    PythonTrial trial(run, *interpreter_);
    try {
      serve(run, trial, settings);
      reusable_ = entry_.reuse && trial.left_it_reusable();
    } catch (...) {
      if (run.cancelled() && !run.context().activity.leaving) interpreter_->print_stacks();
      in_trial_ = true;
      throw;
    }
  }

  std::optional<std::string> clean_up(bool failed) override {
    if (interpreter_ && (failed || in_trial_)) {
      interpreter_->stop(entry_.stop_grace);
      interpreter_.reset();
    } else if (interpreter_ && (!reusable_ || has_leftover_processes())) {
      retire();
    }
    in_trial_ = false;
    return std::nullopt;
  }

  void shut_down() override {
    if (interpreter_) retire();
    preload_.disconnect();
  }

 private:
  void serve(TrialRun& run, PythonTrial& trial, const TrialEnvironment::Settings& settings) {
    Variables attributes = settings.placeholders.attributes;
    if (config_.objective.returned)
      attributes["optuna"] = optuna_settings(config_, run.assignment().configuration);
    try {
      trial.serve({to_json({run.assignment().params}), config_.objective.metric,
                   environment_.working_directory(settings), run.epochs_done(),
                   std::move(attributes), settings.variables});
    } catch (const Interpreter::Exited&) {
      blame_child(run, interpreter_->child(), death());
    }
  }

  std::string death() {
    Child& child = interpreter_->child();
    child.end_within(2);
    return "Python " + child.failure().value_or("exited in the middle of the trial");
  }

  // What only a new interpreter can change.
  [[nodiscard]] std::vector<std::string> identity(
      const TrialEnvironment::Settings& settings) const {
    std::vector<std::string> words = fill_all(entry_.wrapper, settings.placeholders);
    for (const auto& variable : entry_.env)
      words.push_back(fill(variable.second, settings.placeholders).value_or(""));
    return words;
  }

  void start(const TrialEnvironment::Settings& settings, const Interpreter::Idle& idle) {
    Child::Options options = environment_.options(
        settings, Interpreter::command(
                      entry_.interpreter, entry_.module, entry_.function,
                      config_.objective.returned ? "_frameworks.optuna_trial" : "_client.worker"));
    options.directory = depends_on_trial(entry_.cwd)
                            ? fs::path(entry_.module).parent_path().string()
                            : environment_.working_directory(settings);
    preload_.apply(options, idle);
    identity_ = identity(settings);
    interpreter_.emplace(std::move(options), Capture::pipe().writer.descriptor());
    const std::string entry =
        fmt::format("{}:{}", fs::path(entry_.module).filename().string(), entry_.function);
    const double timeout = startup_timeout_seconds();
    AwakeClock clock;
    try {
      const client::FromClient received = interpreter_->receive([&] {
        idle();
        if (clock.now() < timeout) return;
        fail(
            "importing {} has not ended after {}; put code that trains under if __name__ == "
            "\"__main__\", or raise HPSWEEP_STARTUP_TIMEOUT",
            entry, duration_text(timeout));
      });
      if (const auto* failed = std::get_if<client::Failed>(&received))
        fail("cannot load {}: {}", entry, failed->cause);
      if (!std::get<client::Ready>(received).has_variables)
        fail("{}", dropped_variable_text("HPSWEEP_SEED"));
    } catch (const Interpreter::Exited&) {
      fail("cannot load {}: {}", entry, death());
    }
    known_processes_ = interpreter_->child().processes();
    if (is_root_) edited_code_ = code_.changed_version();
  }

  // The interpreter goes with them, since it may still count on them.
  bool has_leftover_processes() {
    for (const pid_t pid : interpreter_->child().processes()) {
      if (std::ranges::count(known_processes_, pid) > 0 || !process_info(pid)) continue;
      const std::string command = read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
      // Helpers that multiprocessing starts once, for the interpreter's life.
      if (command.find("from multiprocessing.resource_tracker") == command.npos) return true;
      known_processes_.push_back(pid);
    }
    return false;
  }

  void retire() {
    interpreter_->quit(entry_.stop_grace);
    interpreter_.reset();
  }

  const Config& config_;
  const Entry& entry_;
  TrialEnvironment environment_;
  CodeWatcher code_;
  Preload preload_;
  bool is_root_;  // Of its slot.
  std::optional<Interpreter> interpreter_;
  std::optional<CodeVersion> edited_code_;  // What the interpreter has imported, if that is new.
  std::vector<std::string> identity_;
  std::vector<pid_t>
      known_processes_;  // The wrapper, the interpreter, and what its imports started.
  std::string early_output_;
  bool in_trial_ = false, reusable_ = false;
};

}  // namespace

std::unique_ptr<Runner> make_python_runner(const Config& config, const Placement* placement) {
  return std::make_unique<PythonRunner>(config, placement);
}

}  // namespace hpsweep

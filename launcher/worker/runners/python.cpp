#include "launcher/worker/runners/python.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/manifest.hpp"

#include "core/base/random.hpp"
#include "core/base/text.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/worker/runners/child_failure.hpp"
#include "launcher/worker/runners/environment.hpp"
#include "launcher/worker/runners/python_processes.hpp"
#include "launcher/worker/runners/python_trial.hpp"
#include "sweep/config/secrets.hpp"

namespace hpsweep {
namespace {

// What python/hpsweep/_optuna/objective.py needs of the config.
Value optuna_settings(const Config& config, TrialId configuration) {
  Value::Table goals;
  for (const Goal& goal : config.objective.goals()) goals.push_back({goal.metric, {goal.maximize}});
  Value::List constrained, declared;
  for (const Threshold& rule : config.objective.constraints) constrained.push_back({rule.metric});
  for (const Parameter& parameter : config.space.all()) declared.push_back({parameter.name});
  // A configuration's repeats have different seeds, and must draw the same values.
  const auto seed = Random(config.seed).fork("ask").fork(configuration).next() >> 1;
  const bool centred = configuration == 0 && config.search.centred;
  return {Value::Table{{"centred", {centred}},
                       {"name", {config.name}},
                       {"goals", {goals}},
                       {"constrained", {constrained}},
                       {"declared", {declared}},
                       {"learns", {config.search.learns}},
                       {"prunes", {config.scheduler.intervenes}},
                       {"keeps_sampler", {config.search.leaves_to_script}},
                       {"keeps_pruner", {config.scheduler.leaves_to_script}},
                       {"is_replay", {config.scheduler.replays}},
                       {"seed", {static_cast<std::int64_t>(seed)}}}};
}

class PythonRunner final : public Runner {
 public:
  PythonRunner(const Config& config, const Placement* placement)
      : config_(config),
        environment_(config, placement),
        processes_(config, environment_, placement) {}

  void try_import() {
    explaining_failure([this](const auto& listen) { processes_.try_import(listen); });
    if (!config_.trains_one_model()) early_output_.clear();  // It is no trial's.
  }

  client::ScriptStudy read_study(const Value& config) {
    client::ScriptStudy study;
    explaining_failure([&](const auto& listen) {
      study = processes_.read_study(config, listen);
      processes_.shut_down();
    });
    return study;
  }

  void run(TrialRun& run) override {
    // The file may read its rank or its world's size as it is imported.
    if (environment_.move_to(run)) processes_.retire_importer();
    const TrialEnvironment::Settings settings = environment_.settings_for(run);
    if (!early_output_.empty()) run.capture().add(std::exchange(early_output_, {}));
    is_cut_off_ = true;
    try {
      serve(run, settings, processes_.begin_run(run, settings));
    } catch (const Interpreter::Exited&) {
      processes_.explain_exit(run);
    }
    is_cut_off_ = false;
    processes_.await_exit();
  }

  std::optional<std::string> clean_up(bool failed) override {
    processes_.end_run(std::exchange(is_cut_off_, false) || failed);
    return std::nullopt;
  }

  void shut_down() override { processes_.shut_down(); }

 private:
  // Nothing captures the output yet, so `import` gets a function that reads it.
  void explaining_failure(const std::function<void(const Interpreter::Idle&)>& import) {
    const auto listen = [this] {
      while (read_available(Capture::pipe().reader.descriptor(), early_output_)) {
        if (early_output_.size() > 1 << 20) early_output_.erase(0, 1 << 19);
        // The import may stop at a breakpoint.
        if (config_.trial.entry.code.reads_input) write_out(std::exchange(early_output_, {}));
      }
    };
    try {
      import(listen);
    } catch (const Error& error) {
      listen();
      const std::size_t traceback = early_output_.rfind("Traceback (most recent call last)");
      reject("{}{}", error.what(),
             traceback != early_output_.npos
                 ? "\n" + valid_utf8(trim(early_output_.substr(traceback)))
             : !processes_.has_started() ? last_error_line(early_output_)
                                         : "");
    }
    listen();
  }

  void serve(TrialRun& run, const TrialEnvironment::Settings& settings, Interpreter& python) {
    run.context().activity.busy_task = python.pid();
    run.context().activity.keeper = python.child().keeper();
    std::string combine;  // Empty if the key is not set.
    if (config_.trial.combine) combine = config_.trial.combine == Combine::first ? "first" : "mean";
    client::Begin begin{.params = run.assignment().params,
                        .metric = config_.objective.metric,
                        .progress_name = config_.objective.progress.name,
                        .combine = combine,
                        .directory = environment_.working_directory(settings),
                        .epochs_done = run.epochs_done(),
                        .attributes = settings.placeholders.attributes,
                        .variables = settings.variables,
                        .is_repeat = config_.repeats > 1,
                        .keeps_process = config_.trial.entry.reuse,
                        .changes_params = config_.scheduler.changes_params,
                        .new_notes = run.directory() / layout::new_notes};
    if (const auto& from = run.assignment().resume_from; from && from->is_users())
      begin.notes = notes_of(config_.directory, from->file);
    if (config_.objective.returned)
      begin.optuna = optuna_settings(config_, run.assignment().configuration);
    try {
      PythonTrial(run, python, journal_).serve(begin);
    } catch (...) {
      if (run.cancelled() && !run.context().activity.leaving) python.print_stacks();
      throw;
    }
  }

  const Config& config_;
  TrialEnvironment environment_;
  PythonProcesses processes_;
  JournalFollower journal_{config_};
  std::string early_output_;
  bool is_cut_off_ = false;
};

}  // namespace

std::unique_ptr<Runner> make_python_runner(const Config& config, const Placement* placement) {
  auto runner = std::make_unique<PythonRunner>(config, placement);
  runner->try_import();
  return runner;
}

client::ScriptStudy read_script_study(const Config& config, const Value& written) try {
  return PythonRunner(config, nullptr).read_study(written);
} catch (const Error& error) {
  const Secrets secrets(config.trial.entry, environment_variable);
  throw ScriptFailed(secrets.hidden_in(error.what()), error.status());
}

}  // namespace hpsweep

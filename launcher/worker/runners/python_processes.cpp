#include "launcher/worker/runners/python_processes.hpp"

#include "core/base/duration.hpp"
#include "launcher/code/project.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/system/timeouts.hpp"
#include "launcher/worker/runners/child_failure.hpp"

namespace hpsweep {
namespace {

std::string death_of(Child& child) {
  child.end_within(2);
  return "Python " + child.failure().value_or("exited in the middle of the trial");
}

}  // namespace

PythonProcesses::PythonProcesses(const Config& config, const TrialEnvironment& environment,
                                 const Placement* placement)
    : config_(config),
      entry_(config.trial.entry),
      environment_(environment),
      preload_(config, placement),
      would_fork_(placement != nullptr && !entry_.reuse && !config.trains_one_model()) {}

// What only a new importer can change.
std::vector<std::string> PythonProcesses::identity(
    const TrialEnvironment::Settings& settings) const {
  std::vector<std::string> words = fill_all(entry_.wrapper, settings.placeholders);
  for (const auto& variable : entry_.env)
    words.push_back(fill(variable.second, settings.placeholders).value_or(""));
  return words;
}

void PythonProcesses::try_import(const Interpreter::Idle& idle) {
  import_file(environment_.dry_run_settings(), true, idle);
}

client::ScriptStudy PythonProcesses::read_study(Value config, const Interpreter::Idle& idle) {
  TrialEnvironment::Settings settings = environment_.dry_run_settings();
  settings.variables["MASTER_PORT"] = "0";  // PyTorch then takes any free one.
  std::optional<client::Imported> imported;
  while (!imported) imported = import_once(settings, false, idle, config);
  return std::move(imported->study);
}

// Nothing if a preloaded module was in the way, and is now left out.
std::optional<client::Imported> PythonProcesses::import_once(
    const TrialEnvironment::Settings& settings, bool is_dry_run, const Interpreter::Idle& idle,
    std::optional<Value> config) {
  const client::Function how = how_to_import(config_);
  Child::Options options = environment_.options(
      settings, Interpreter::command(entry_.interpreter, entry_.module, entry_.function));
  options.directory = depends_on_trial(entry_.cwd) ? entry_folder(entry_).string()
                                                   : environment_.working_directory(settings);
  // The order of a set of strings may decide a split of the data, or the classes' numbers.
  options.variables.emplace("PYTHONHASHSEED", std::to_string(how.seed));
  // No GPU has been placed yet, and the script may put its data on one.
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                           "GPU_DEVICE_ORDINAL"}) {
    if (config) options.variables.erase(name);
    if (config && std::getenv(name)) options.variables[name] = std::getenv(name);
  }
  importer_.reset();
  preload_.apply(options, idle);
  state_ = Importer::importing;
  importer_.emplace(std::move(options), Capture::pipe().writer.descriptor());

  const std::string name = entry_.python_name();
  const double timeout = startup_timeout_seconds();
  AwakeClock clock;
  const auto wait = [&] {
    idle();
    if (clock.now() < timeout) return;
    fail(
        "importing {} has not ended after {}; put code that trains under if __name__ == "
        "\"__main__\", or raise HPSWEEP_STARTUP_TIMEOUT",
        name, duration_text(timeout));
  };
  try {
    const auto hello = std::get<client::Hello>(importer_->receive(wait));
    if (!hello.has_variables) fail("{}", dropped_variable_text("HPSWEEP_SEED"));
    importer_->send(
        client::Import{entry_.module, entry_.function, module_directory() / "keeper.so", how,
                       is_dry_run, would_fork_, preload_.has_extras_for_rank(), std::move(config)},
        wait);
    const client::FromClient received = importer_->receive(wait);
    if (const auto* failed = std::get_if<client::Failed>(&received))
      fail("cannot load {}: {}", name, failed->cause);
    auto imported = std::get<client::Imported>(received);
    if (imported.is_spoilt_by_extras) {
      preload_.give_way({PreloadConflict::Reason::extra_for_rank});
      return std::nullopt;
    }
    if (hello.pid != importer_->pid())
      imported.why_unforkable = "took place where trial.wrapper hides the process ids";
    if (!would_fork_ || !imported.why_unforkable.empty()) return imported;
    importer_->send(client::ServeForks{}, wait);
    importer_->receive(wait);
    state_ = Importer::forks;
    return imported;
  } catch (const Interpreter::Exited&) {
    const std::string death = death_of(importer_->child());
    const auto conflict = importer_->child().preload_conflict();
    if (!conflict) fail("cannot load {}: {}", name, death);
    warning_ = preload_.give_way(*conflict);
    return std::nullopt;
  }
}

void PythonProcesses::import_file(const TrialEnvironment::Settings& settings, bool is_dry_run,
                                  const Interpreter::Idle& idle) {
  std::optional<client::Imported> imported;
  while (!imported) imported = import_once(settings, is_dry_run, idle);
  identity_ = identity(settings);
  if (state_ == Importer::forks) return;
  state_ = Importer::unused;
  if (std::exchange(would_fork_, false)) {
    warning_ = fmt::format(
        "each trial imports {} for itself, since importing it {}; to import it only once, do that "
        "inside the function",
        fs::path(entry_.module).filename().string(), imported->why_unforkable);
  }
  if (is_dry_run && imported->is_for_one_trial) retire_importer();
}

Interpreter& PythonProcesses::begin_run(TrialRun& run, const TrialEnvironment::Settings& settings) {
  const auto heartbeat = [&] { run.heartbeat(); };
  if (importer_ && identity(settings) != identity_) {
    would_fork_ = false;  // The next trial would need another importer again.
    retire_importer();
  }
  if (!importer_ || importer_->is_gone() || importer_->child().has_ended()) {
    import_file(settings, false, heartbeat);
    run.restart_clock();
  }
  if (warning_) run.warn(*std::exchange(warning_, std::nullopt));
  if (state_ != Importer::forks) {
    state_ = Importer::used;
    return *importer_;
  }
  forked_.emplace(Child::Options{.command = {entry_.interpreter},
                                 .directory = "/",
                                 .fork = Child::Fork{importer_->descriptor(), 1}},
                  Capture::pipe().writer.descriptor());
  forked_->receive(heartbeat);
  forked_->child().has_ended();  // It takes in the keeper's news, with its process id.
  return *forked_;
}

void PythonProcesses::explain_exit(TrialRun& run) {
  Child& child = current().child();
  const std::string death = death_of(child);
  preload_.restart_after_conflict(run, child);
  blame_child(run, child, death);
}

void PythonProcesses::await_exit() {
  if (entry_.reuse) return;
  Child& child = current().child();
  for (const double until = steady_seconds() + 0.5; !child.has_ended() && steady_seconds() < until;)
    await_input({child.descriptor()}, 0.05);
}

void PythonProcesses::end_run(bool is_cut_off) {
  if (!importer_ || (state_ == Importer::forks && !forked_)) return;
  const bool had_conflict = current().child().preload_conflict().has_value();
  if (state_ == Importer::importing) return importer_.reset();
  if (is_cut_off) {
    current().stop(entry_.stop_grace);
  } else if (entry_.reuse) {
    return;
  } else {
    current().child().end_within(entry_.stop_grace);  // It exits as a script does.
  }
  if (!forked_) return importer_.reset();
  forked_.reset();
  if (had_conflict) retire_importer();
}

void PythonProcesses::retire_importer() {
  if (importer_) importer_->quit(entry_.stop_grace);
  importer_.reset();
}

void PythonProcesses::shut_down() {
  retire_importer();
  preload_.disconnect();
}

}  // namespace hpsweep

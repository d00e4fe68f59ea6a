#include "launcher/worker/runners/preload.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/affinity.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/system/installation.hpp"
#include "sweep/config/python_command.hpp"

namespace hpsweep {
namespace {

// Slow to import, and as good after a fork as in a new process.
const std::vector<std::string> known_libraries{
    "flax",         "jax",    "lightning",         "numpy",
    "optax",        "pandas", "pytorch_lightning", "scipy",
    "sklearn",      "torch",  "torchaudio",        "torchvision",
    "transformers", "xgboost"};

// As python/hpsweep/_preload.py reads them, in the order of Preload::Choice.
constexpr std::array choice_names{"none", "named", "leading", "used", "used_unless_leading"};

// Python or a compiled library reads these as it is loaded, where the server cannot observe it.
bool is_read_at_load(std::string_view name) {
  constexpr std::array prefixes{"GLIBC_", "GOMP_", "HIP_", "HSA_",    "KMP_", "LANG",      "LC_",
                                "LD_",    "MKL_",  "OMP_", "MALLOC_", "PATH", "OPENBLAS_", "PYTHON",
                                "ROCR_",  "TF_",   "TZ",   "TORCH_",  "XLA_"};
  return std::ranges::any_of(prefixes, [&](const char* it) { return name.starts_with(it); });
}

// OpenMP then fixes its threads' CPUs as it is loaded.
bool binds_threads(const Variables& variables) {
  constexpr std::array names{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  return std::ranges::any_of(names, [&](const char* name) { return variables.contains(name); });
}

// What SLURM may set for each task, and a forked trial would get from the server's rank instead:
// the GPUs that its cgroup allows, and the memory policy.
std::string confinement() {
  std::set<std::string> devices;
  std::error_code missing;
  for (const char* folder : {"/dev", "/dev/dri", "/dev/nvidia-caps"}) {
    for (const auto& file : fs::directory_iterator(folder, missing)) {
      const std::string name = file.path().filename();
      const bool is_gpu = name.starts_with("nvidia") || name.starts_with("render");
      if (is_gpu && ::access(file.path().c_str(), R_OK) == 0) devices.insert(name);
    }
  }
  int policy = 0;
  std::array<std::uint64_t, 16> nodes{};
  ::syscall(SYS_get_mempolicy, &policy, nodes.data(), 8 * sizeof nodes, nullptr, 0);
  return encode(devices) + encode(policy) + encode(nodes);
}

std::string value_as_read(const Variables& variables, const std::string& name) {
  return variables.contains(name) ? "=" + variables.at(name) : "";
}

Preload::Choice choice_for(const Entry& entry) {
  using enum Preload::Choice;
  if (entry.code.reads_input) return none;  // One trial, in a debugger.
  if (entry.preload) return entry.preload->empty() ? none : named;
  // A wrapper, or a variable of the trial's own, may be meant to act on each import.
  const auto varies = [](const auto& variable) { return depends_on_trial(variable.second); };
  if (entry.kind != Entry::Kind::python || !entry.wrapper.empty() ||
      std::ranges::any_of(entry.env, varies))
    return none;
  const std::string source = read_file(entry.module).value_or("");
  const auto is_mentioned = [&](const std::string& it) { return source.find(it) != source.npos; };
  return std::ranges::any_of(known_libraries, is_mentioned) ? leading : none;
}

}  // namespace

Preload::Preload(const Config& config, const Placement* placement, CodeWatcher& code)
    : Preload(config, placement, code, choice_for(config.trial.entry)) {}

Preload::Preload(const Config& config, const Placement* placement, CodeWatcher& code, Choice choice)
    : entry_(config.trial.entry), choice_(choice), code_(code) {
  if (choice == Choice::none) return;
  // A wrapper may do anything with its rank's variables.
  const bool is_shared = placement != nullptr && entry_.wrapper.empty();
  owner_ = is_shared ? placement->job + confinement() : random_name();
}

void Preload::start(const TrialEnvironment& environment) {
  if (choice_ == Choice::none) return;
  const TrialEnvironment::Settings settings = environment.dry_run_settings();
  const std::vector<std::string> words =
      entry_.kind == Entry::Kind::python
          ? Interpreter::command(entry_.interpreter, entry_.module, entry_.function)
          : fill_all(entry_.command, settings.placeholders);
  Child::Options options = environment.options(settings, words);
  if (!depends_on_trial(entry_.cwd)) options.directory = environment.working_directory(settings);
  try {
    apply(options, [] {});
  } catch (const Error& error) {
    reject("{}", error.what());
  }
}

bool Preload::apply(Child::Options& options, const Interpreter::Idle& idle) {
  if (choice_ == Choice::none) return false;
  const std::vector<std::string> words(
      options.command.begin() + static_cast<int>(options.wrapper_words), options.command.end());
  const auto target = python_target(words);
  if (!target) return false;
  const std::size_t first_argument = options.wrapper_words + *target;
  Child::Options start = options;
  if (depends_on_trial(entry_.cwd)) start.directory = "/";
  const ForkServer::Settings settings = settings_for(start, words, *target);
  start.command.resize(first_argument);
  const std::vector<std::string> server = Interpreter::command("", "", "", "_preload.server");
  start.command.insert(start.command.end(), std::ranges::find(server, "-c"), server.end());
  try {
    const bool has_waited = connect(start, settings, idle);
    options.fork = {server_->descriptor(), first_argument};
    return has_waited;
  } catch (const Error& error) {
    if (choice_ == Choice::named) fail("cannot preload: {}", error.what());
    choice_ = Choice::none;  // A new process makes the same imports, and tells of any mistake.
    return false;
  }
}

void Preload::disconnect() {
  if (!server_) return;
  server_.reset();
  ForkServer::await_own_servers();
}

ForkServer::Settings Preload::settings_for(const Child::Options& options,
                                           const std::vector<std::string>& words,
                                           std::size_t target) const {
  ForkServer::Settings settings{
      .keeper_program = module_directory() / "trial-keeper",
      .choice = choice_names.at(static_cast<std::size_t>(choice_)),
      .directory_varies = depends_on_trial(entry_.cwd),
      .python = {words.begin(), words.begin() + static_cast<int>(target)},
      .path = {options.directory},
      .modules = choice_ == Choice::named ? *entry_.preload : known_libraries,
      .variables = options.variables};
  const fs::path directory = options.directory;
  if (entry_.kind == Entry::Kind::python) {
    settings.script = entry_.module;
    settings.path = {fs::path(entry_.module).parent_path(), module_directory() / "python"};
  } else if (words[target] == "-m") {
    std::string module = words[target + 1];
    std::ranges::replace(module, '.', '/');
    settings.script = directory / (module + ".py");
  } else if (words[target] != "-c") {
    std::error_code missing;
    settings.script = fs::weakly_canonical(directory / words[target], missing);
    settings.path = {fs::path(settings.script).parent_path()};
  }
  return settings;
}

std::string Preload::name_for(const Child::Options& start, const ForkServer::Settings& settings) {
  std::vector<std::string> parts = start.command;
  parts.insert(parts.end(), {owner_, start.directory, settings.script});
  // trial.preload may name the user's own modules, and an edit of those takes a new import.
  if (choice_ == Choice::named)
    parts.push_back(code_.changed_version().value_or(CodeVersion{}).hash);
  for (const auto& [name, value] : start.variables) {
    if (is_read_at_load(name) || differing_.contains(name))
      parts.insert(parts.end(), {name, value});
  }
  parts.push_back(encode(differing_));
  const std::vector<int> cpus = current_mask();
  parts.push_back(binds_threads(start.variables) ? encode(cpus) : encode(cpus.size()));
  return fmt::format("hpsweep-preload-{:x}", std::hash<std::string>()(encode(parts)));
}

bool Preload::connect(const Child::Options& start, ForkServer::Settings settings,
                      const Interpreter::Idle& idle) {
  for (bool has_waited = false;;) {
    settings.name = name_for(start, settings);
    if (!server_ || settings.name != name_ || server_->is_gone()) {
      code_.changed_version();
      settings.sources.clear();
      for (const EntryFiles::Item& file : code_.files().items)
        settings.sources.push_back(file.path);
      // The earlier connection lasts until then, since other ranks may be about to use its server.
      server_ = ForkServer(settings, start, idle);
      name_ = settings.name;
      has_waited = true;
    }
    const std::size_t known = differing_.size();
    for (const auto& [name, value] : server_->greeting().variables_read) {
      if (value_as_read(start.variables, name) != value) differing_.insert(name);
    }
    if (differing_.size() == known) return has_waited;
  }
}

std::optional<SlowImports> time_imports(const Config& config) {
  const Entry& entry = config.trial.entry;
  const bool imports_for_each_trial = entry.kind == Entry::Kind::command
                                          ? runs_python(entry.command)
                                          : entry.kind == Entry::Kind::python && !entry.reuse;
  if (entry.preload || !imports_for_each_trial || config.all_trials() < 2) return std::nullopt;
  using enum Preload::Choice;
  CodeWatcher code(config);
  Preload preload(config, nullptr, code, choice_for(entry) == leading ? used_unless_leading : used);
  preload.start(TrialEnvironment(config, nullptr));
  const auto& server = preload.server();
  if (!server || server->greeting().modules.empty()) return std::nullopt;
  return SlowImports{server->greeting().modules, server->greeting().import_seconds};
}

}  // namespace hpsweep

#include "launcher/worker/runners/preload.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/affinity.hpp"
#include "core/base/fields.hpp"
#include "core/base/random.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/system/installation.hpp"
#include "sweep/config/python_command.hpp"

namespace hpsweep {
namespace {

// Python or a compiled library reads these as it is loaded, where the server cannot observe it.
bool is_read_at_load(std::string_view name) {
  constexpr std::array prefixes{"GLIBC_", "GOMP_", "HIP_", "HSA_",    "KMP_", "LANG",      "LC_",
                                "LD_",    "MKL_",  "OMP_", "MALLOC_", "PATH", "OPENBLAS_", "PYTHON",
                                "ROCR_",  "TF_",   "TZ",   "TORCH_",  "XLA_", "PYTORCH_"};
  // These follow the trial's share of a GPU, and are read only as the GPU is opened.
  if (name == "XLA_PYTHON_CLIENT_MEM_FRACTION" || name == "TF_FORCE_GPU_ALLOW_GROWTH" ||
      name == "TF_PER_DEVICE_MEMORY_LIMIT_MB")
    return false;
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

}  // namespace

client::Function how_to_import(const Config& config) {
  return {static_cast<std::int64_t>(Random(config.seed).fork("import").next() >> 33),
          config.objective.returned, config.trial.entry.arguments};
}

Preload::Choice Preload::choice_for(const Config& config, bool is_in_job) {
  const Entry& entry = config.trial.entry;
  if (entry.code.reads_input) return Choice::none;  // One trial, in a debugger.
  if (entry.preload) return entry.preload->empty() ? Choice::none : Choice::named;
  // A wrapper, or a variable of the trial's own, may be meant to act on each import.
  const auto varies = [](const auto& variable) { return depends_on_trial(variable.second); };
  if (entry.kind != Entry::Kind::python || !entry.wrapper.empty() ||
      std::ranges::any_of(entry.env, varies))
    return Choice::none;
  const bool imports_once =
      !is_in_job || (config.trains_one_model() && config.trial.sizing.most_ranks() == 1);
  return imports_once ? Choice::none : Choice::leading;
}

Preload::Preload(const Config& config, const Placement* placement)
    : config_(config),
      entry_(config.trial.entry),
      choice_(choice_for(config, placement != nullptr)),
      has_extras_for_node_(placement != nullptr),
      has_extras_for_rank_(!entry_.preload || !entry_.preload->empty()) {
  if (choice_ == Choice::none) return;
  // A wrapper may do anything with its rank's variables.
  const bool is_shared = placement != nullptr && entry_.wrapper.empty();
  owner_ = is_shared ? placement->job + confinement() : random_name();
}

void Preload::start(const TrialEnvironment& environment) {
  if (choice_ == Choice::none) return;
  const TrialEnvironment::Settings settings = environment.dry_run_settings();
  Child::Options options =
      environment.options(settings, fill_all(entry_.command, settings.placeholders));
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
  const client::ServeNode settings = settings_for(start, words, *target);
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

std::optional<std::string> Preload::give_way(const PreloadConflict& conflict) {
  switch (conflict.reason) {
    case PreloadConflict::Reason::extra_for_node: has_extras_for_node_ = false; return {};
    case PreloadConflict::Reason::extra_for_rank: has_extras_for_rank_ = false; return {};
    case PreloadConflict::Reason::named: break;
  }
  choice_ = Choice::none;
  return fmt::format(
      "trial.preload is not used, since the trial's code {}, which is too late for a preloaded "
      "module; do that in trial.env instead",
      conflict.cause);
}

void Preload::restart_after_conflict(TrialRun& run, const Child& child) {
  const auto& conflict = child.preload_conflict();
  if (!conflict) return;
  if (const auto warning = give_way(*conflict)) run.warn(*warning);
  run.capture().add(
      fmt::format("hpsweep: the trial {}, so it starts again without that module preloaded\n",
                  conflict->cause));
  run.fail(Outcome::paused, "");
  throw TrialOver();
}

client::ServeNode Preload::settings_for(const Child::Options& options,
                                        const std::vector<std::string>& words,
                                        std::size_t target) const {
  client::ServeNode settings{.keeper = module_directory() / "trial-keeper",
                             .modules = entry_.preload.value_or(std::vector<std::string>{}),
                             .with_extras = has_extras_for_node_,
                             .directory_varies = depends_on_trial(entry_.cwd),
                             .python = {words.begin(), words.begin() + static_cast<int>(target)},
                             .path = {options.directory},
                             .variables = options.variables};
  const fs::path directory = options.directory;
  if (entry_.kind == Entry::Kind::python) {
    settings.function = how_to_import(config_);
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

std::string Preload::name_for(const Child::Options& start,
                              const client::ServeNode& settings) const {
  std::vector<std::string> parts = start.command;
  parts.insert(parts.end(),
               {owner_, start.directory, settings.script, encode(settings.with_extras)});
  for (const auto& [name, value] : start.variables) {
    if (is_read_at_load(name) || differing_.contains(name))
      parts.insert(parts.end(), {name, value});
  }
  parts.push_back(encode(differing_));
  const std::vector<int> cpus = current_mask();
  parts.push_back(binds_threads(start.variables) ? encode(cpus) : encode(cpus.size()));
  return fmt::format("hpsweep-preload-{:x}", std::hash<std::string>()(encode(parts)));
}

bool Preload::connect(const Child::Options& start, client::ServeNode settings,
                      const Interpreter::Idle& idle) {
  for (bool has_waited = false;;) {
    settings.name = name_for(start, settings);
    if (!server_ || settings.name != name_ || server_->is_gone()) {
      // The earlier connection lasts until then, since other ranks may be about to use its server.
      server_ = ForkServer(settings, start, idle);
      name_ = settings.name;
      has_waited = true;
    }
    const std::size_t known = differing_.size();
    for (const auto& [name, value] : server_->greeting().variables_read) {
      const auto own = start.variables.find(name);
      if (own == start.variables.end() ? value.has_value() : !value || value->text != own->second)
        differing_.insert(name);
    }
    if (differing_.size() == known) return has_waited;
  }
}

}  // namespace hpsweep

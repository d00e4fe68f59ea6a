#include "launcher/worker/runners/environment.hpp"

#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <set>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/code/tracer.hpp"
#include "launcher/store/directory_probe.hpp"
#include "launcher/worker/runners/compile_caches.hpp"
#include "launcher/worker/runners/pasteable.hpp"
#include "launcher/worker/runners/told_length.hpp"
#include "slurm/gpu_share.hpp"
#include "slurm/gpus.hpp"

namespace hpsweep {
namespace {

constexpr std::array rank_variable_names{
    "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "TORCHELASTIC_RUN_ID"};

// By these, MPI, Lightning, JAX and others would take the job's step for the trial's.
bool names_the_step(std::string_view name) {
  constexpr std::array prefixes{"PMI",
                                "OMPI_",
                                "ORTE_",
                                "PRTE_",
                                "PALS_",
                                "MV2_COMM_WORLD_",
                                "MPIRUN_",
                                "MPI_LOCAL",
                                "HYDI_",
                                "JSM_NAMESPACE_",
                                "FLUX_TASK_",
                                "FLUX_JOB_SIZE",
                                "FLUX_JOB_NNODES",
                                "FLUX_PMI_",
                                "HPSWEEP_JOB_FILES",
                                "SLURM_STEP",
                                "SLURM_NTASKS",
                                "SLURM_NPROCS",
                                "SLURM_PROCID",
                                "SLURM_LOCALID",
                                "SLURM_NODEID",
                                "SLURM_TASK",
                                "SLURM_GTIDS",
                                "SLURM_NNODES",
                                "SLURM_PMI",
                                "SLURM_MPI_TYPE",
                                "SLURM_CPU_BIND",
                                "SLURM_SRUN_COMM",
                                "HPSWEEP_RESUME_FROM"};
  return !name.starts_with("OMPI_ALLOW_RUN_AS_ROOT") &&
         std::ranges::any_of(prefixes,
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

// At some sites only a second name, such as node7i for node7, reaches a node from all the others.
std::string reachable_name(std::string host) {
  return host.insert(std::min(host.find('.'), host.size()),
                     environment_variable("HPSWEEP_HOST_SUFFIX").value_or(""));
}

// A whole number has no point or exponent, so that an option for an integer takes it.
std::string progress_text(double amount) {
  return std::trunc(amount) == amount ? fmt::format("{:.0f}", amount) : fmt::format("{}", amount);
}

}  // namespace

Variables inherited_variables() {
  Variables variables;
  for (char* const* entry = ::environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry, name = text.substr(0, text.find('='));
    if (name != text && !names_the_step(name))
      variables.emplace(name, text.substr(name.size() + 1));
  }
  return variables;
}

TrialEnvironment::TrialEnvironment(const Config& config, const Placement* placement)
    : config_(config),
      on_login_node_(placement == nullptr),
      common_(inherited_variables()),
      gpu_share_(config.trial.sizing.share_for({})) {
  if (ToldLength::of(config.trial.entry).progress && !config.objective.progress.has_limit()) {
    reject(
        "[trial] uses {{trial.max_progress}}, but sweep.max_progress is not set; set it, or pass "
        "{{trial.max_epochs}}");
  }
  common_["TORCHELASTIC_RUN_ID"] = "hpsweep";  // Lightning then looks no further.
  common_["PYTHONUNBUFFERED"] = "1";
  // A command's output may be a terminal, at which nobody sits.
  common_["TERM"] = "dumb";
  common_["PAGER"] = common_["GIT_PAGER"] = "cat";
  if (on_login_node_) {
    describe_place({}, {{}});
    return;
  }
  common_.merge(compile_cache_variables(config.trial.entry));
  slot_ = placement->slots.front().index;
  describe_place(placement->self, placement->slots.front().members);
}

bool TrialEnvironment::move_to(const TrialRun& run) {
  const RankContext& context = run.context();
  const std::pair place(context.seat.load()->slot.index, run.assignment().gpu_share);
  if (place == std::pair(slot_, gpu_share_)) return false;
  std::tie(slot_, gpu_share_) = place;
  const Variables before = variables_;
  describe_place(context.placement.self, context.slot());
  return variables_ != before;
}

void TrialEnvironment::describe_place(const slurm::RankPlan& self,
                                      const std::vector<slurm::RankPlan>& slot) {
  variables_ = common_;
  std::vector<const slurm::RankPlan*> neighbours;
  for (const slurm::RankPlan& member : slot) {
    if (member.node == self.node) neighbours.push_back(&member);
  }
  variables_["MASTER_ADDR"] =
      neighbours.size() == slot.size() ? "127.0.0.1" : reachable_name(slot[0].node);
  const std::size_t on_this_node = neighbours.size();
  share_gpus(self, neighbours);
  // A slot lists its ranks node by node.
  int node = 0, nodes = 0;
  for (std::size_t i = 0; i < slot.size(); ++i) {
    if (i == 0 || slot[i].node != slot[i - 1].node || neighbours.size() < on_this_node) ++nodes;
    if (slot[i].rank == self.rank) node = nodes - 1;
  }

  const auto rank = std::ranges::find(slot, self.rank, &slurm::RankPlan::rank) - slot.begin();
  const auto size = std::ssize(slot), local_size = std::ssize(neighbours);
  const auto local_rank =
      std::ranges::find(neighbours, self.rank, &slurm::RankPlan::rank) - neighbours.begin();
  attributes_ = {{"rank", std::to_string(rank)},
                 {"world_size", std::to_string(size)},
                 {"local_rank", std::to_string(local_rank)},
                 {"local_world_size", std::to_string(local_size)},
                 {"num_nodes", std::to_string(nodes)},
                 {"device", self.gpus.empty() ? "cpu" : fmt::format("cuda:{}", local_rank)}};
  variables_["RANK"] = attributes_["rank"];
  variables_["WORLD_SIZE"] = attributes_["world_size"];
  variables_["LOCAL_RANK"] = attributes_["local_rank"];
  variables_["LOCAL_WORLD_SIZE"] = attributes_["local_world_size"];
  variables_["GROUP_RANK"] = std::to_string(node);
  variables_["OMP_NUM_THREADS"] = std::to_string(self.threads);
}

// Scripts take LOCAL_RANK for their device's index, so each neighbour's first GPU comes first. A
// rank that cannot see its neighbours' is made a node of its own. So are ranks that share a GPU,
// because CUDA accepts no list that names one twice.
void TrialEnvironment::share_gpus(const slurm::RankPlan& self,
                                  std::vector<const slurm::RankPlan*>& neighbours) {
  std::vector<int> ordinals;
  bool amd = slurm::may_have_amd_gpus();
  if (!self.gpus.empty()) {
    const slurm::VisibleGpus found = slurm::ask_driver({});
    const std::vector<slurm::Gpu>& visible = found.devices;
    amd = found.amd;
    const auto ordinal = [&](const std::string& uuid) {
      return std::ranges::find(visible, uuid, &slurm::Gpu::uuid) - visible.begin();
    };
    const bool sees_all = std::ranges::all_of(neighbours, [&](const slurm::RankPlan* neighbour) {
      return std::ranges::all_of(neighbour->gpu_uuids, [&](const auto& uuid) {
        return ordinal(uuid) < std::ssize(visible);
      });
    });
    std::set<std::string> distinct;
    for (const slurm::RankPlan* neighbour : neighbours)
      distinct.insert(neighbour->gpu_uuids.begin(), neighbour->gpu_uuids.end());
    const bool shared = distinct.size() < neighbours.size() * self.gpus.size();
    if (!sees_all || shared) neighbours = {&self};
    const slurm::GpuShare share{gpu_share_, visible.at(self.gpus.front()).memory_bytes};
    const auto users_value = [&](const std::string& name) -> std::optional<std::string> {
      for (const auto& [key, text] : config_.trial.entry.env) {
        if (key == name) return text;
      }
      return environment_variable(name.c_str());
    };
    for (const auto& [name, value] : share.variables(config_.trial.limit_gpu_memory, users_value))
      variables_[name] = value;
    for (std::size_t i = 0; i < self.gpus.size(); ++i) {
      for (const slurm::RankPlan* neighbour : neighbours)
        ordinals.push_back(static_cast<int>(ordinal(neighbour->gpu_uuids.at(i))));
    }
  }
  for (const auto& [name, value] :
       slurm::variables_for_gpus(slurm::current_environment(), ordinals, amd))
    variables_[name] = value;
}

TrialEnvironment::Settings TrialEnvironment::settings_for(
    const Assignment& assignment, const fs::path& directory,
    const std::optional<fs::path>& resume_from, double progress, std::optional<int> port) const {
  Settings settings{.placeholders = {assignment.params, attributes_}};
  for (const auto* parameters : {&config_.space.parameters, &config_.space.derived}) {
    if (std::ranges::count(*parameters, "args", &Parameter::name) > 0)
      settings.placeholders.has_args_parameter = true;
  }
  auto& attributes = settings.placeholders.attributes;
  Variables& variables = settings.variables;
  variables["HPSWEEP_TRIAL"] = attributes["id"] = std::to_string(assignment.trial);
  variables["HPSWEEP_SEED"] = attributes["seed"] = std::to_string(assignment.seed);
  variables["HPSWEEP_TRIAL_DIR"] = attributes["dir"] = directory;
  if (const auto epochs = max_epochs(config_, assignment.params))
    attributes["max_epochs"] = std::to_string(*epochs);
  variables["HPSWEEP_MAX_PROGRESS"] = "";
  if (const auto limit = config_.objective.progress.limit(assignment.params))
    variables["HPSWEEP_MAX_PROGRESS"] = attributes["max_progress"] = progress_text(*limit);
  variables["HPSWEEP_PROGRESS"] = attributes["progress"] = progress_text(progress);
  variables["HPSWEEP_RESUME_FROM"] = "";
  if (resume_from) settings.resume_from(*resume_from);
  if (port) variables["MASTER_PORT"] = std::to_string(*port);
  settings.placeholders.variable = [this, variables](const std::string& name) -> std::string {
    if (variables.contains(name)) return variables.at(name);
    if (variables_.contains(name)) return variables_.at(name);
    if (const auto value = environment_variable(name.c_str())) return *value;
    if (name == "MASTER_PORT" || (on_login_node_ && name.starts_with("SLURM"))) return "";
    reject(
        "[trial] uses ${{{0}}}, which is not set; export {0}, or write ${{{{{0}}}}} to pass it on "
        "as it is",
        name);
  };
  return settings;
}

TrialEnvironment::Settings TrialEnvironment::settings_for(TrialRun& run) const {
  std::optional<Port> port;
  if (run.is_root()) port.emplace();
  std::int32_t number = port ? port->number() : 0;
  run.context().comm().broadcast({&number, 1, DType::int32}, 0);
  Settings settings = settings_for(run.assignment(), run.directory(), run.user_checkpoint(),
                                   run.progress(), number);
  settings.port = std::move(port);
  const Entry& entry = config_.trial.entry;
  const fs::path own_folder = depends_on_trial(entry.cwd) ? working_directory(settings) : "";
  settings.variables[tracing::run_variable] = traced_run(entry, run.assignment().trial, own_folder);
  settings.variables[tracing::leftovers_variable] =
      run.may_resume_itself() ? traced_leftovers(run.directory()) : "";
  run.context().files.note_own_folder(own_folder);
  return settings;
}

TrialEnvironment::Settings TrialEnvironment::dry_run_settings() const {
  return settings_for({.params = sample(config_.space, Random(0))},
                      nearest_existing(config_.directory), {}, 0, {});
}

Child::Options TrialEnvironment::options(const Settings& settings,
                                         const std::vector<std::string>& command) const {
  const Entry& entry = config_.trial.entry;
  Child::Options options{fill_all(entry.wrapper, settings.placeholders), settings.variables};
  options.wrapper_words = options.command.size();
  options.command.insert(options.command.end(), command.begin(), command.end());
  options.variables.insert(variables_.begin(), variables_.end());
  if (!entry.rank_variables) {
    for (const char* name : rank_variable_names) options.variables.erase(name);
  }
  for (const auto& [name, text] : entry.env) {
    if (const auto value = fill(text, settings.placeholders)) options.variables[name] = *value;
  }
  if (!entry.inputs.empty() && entry.kind == Entry::Kind::command) {
    std::string& python_path = options.variables["PYTHONPATH"];  // For python -m.
    python_path += (python_path.empty() ? "" : ":") + entry.inputs;
  }
  add_tracer(config_, options.variables);
  options.reads_input = entry.code.reads_input;
  return options;
}

Child::Options TrialEnvironment::shown_options(const Settings& settings) const {
  const Entry& entry = config_.trial.entry;
  Settings shown{settings.placeholders, settings.variables};
  shown.placeholders.variable = [&](const std::string& name) {
    const std::string value = settings.placeholders.variable(name);
    const char* users = std::getenv(name.c_str());
    return users != nullptr && value == users ? left_to_shell(name) : value;
  };
  Child::Options result = options(shown, fill_all(entry.command, shown.placeholders));
  result.directory = fill(entry.cwd, shown.placeholders).value_or(".");
  std::erase_if(result.variables, [&](const Variables::value_type& variable) {
    const std::string& name = variable.first;
    const bool is_listed =
        std::ranges::count(entry.env, name, &Entry::Pairs::value_type::first) > 0;
    const bool is_the_trials =
        settings.variables.contains(name) && !name.starts_with(tracing::project_variable);
    return !is_listed && !is_the_trials && std::ranges::count(rank_variable_names, name) == 0 &&
           name != "MASTER_ADDR";
  });
  return result;
}

std::string TrialEnvironment::working_directory(const Settings& settings) const {
  const std::string& text = config_.trial.entry.cwd;
  const auto directory = fill(text, settings.placeholders);
  if (!directory)
    fail("trial.cwd names a parameter that this trial lacks; use one that has no `when`");
  if (depends_on_trial(text)) make_directories(*directory);
  return *directory;
}

std::string dropped_variable_text(std::string_view name) {
  return fmt::format(
      "trial.wrapper does not pass {} on to the trial; remove what clears the environment, such as "
      "--cleanenv or env -i",
      name);
}

}  // namespace hpsweep

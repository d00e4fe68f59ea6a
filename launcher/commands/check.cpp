#include "launcher/commands/commands.hpp"
#include "launcher/startup/job.hpp"
#include "launcher/store/additions.hpp"
#include "launcher/store/directory_probe.hpp"
#include "launcher/store/resume.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/amounts.hpp"
#include "launcher/views/json.hpp"
#include "launcher/views/summary.hpp"
#include "sweep/config/params.hpp"
#include "sweep/control/config_changes.hpp"
#include "sweep/history/code_changes.hpp"
#include "sweep/history/sizes.hpp"

namespace hpsweep {
namespace {

std::string space_text(const Space& space) {
  std::string searched, derived, constant, required;
  for (const Parameter& parameter : space.all()) {
    std::string& lines = parameter.searched()                              ? searched
                         : std::holds_alternative<Value>(parameter.domain) ? constant
                                                                           : derived;
    lines += fmt::format("  {} = {}\n", toml_key(parameter.name),
                         first_line(to_toml(declaration(parameter)), 200));
  }
  for (const Expression& requirement : space.requirements)
    required += fmt::format("  {}\n", first_line(requirement.text(), 200));
  const auto titled = [](const char* title, const std::string& lines) {
    return lines.empty() ? "" : title + lines;
  };
  return titled("Searched:\n", searched) + titled("Derived:\n", derived) +
         titled("Required:\n", required) + titled("Constant:\n", constant);
}

std::string code_text(const LoadedConfig& loaded) {
  const Entry& entry = loaded.config.trial.entry;
  std::vector<std::string> names;
  for (const auto& [name, digest] : entry.code.listed.value_or(CodeFiles{})) names.push_back(name);
  return fmt::format("Code: {}{}\n", entry.code.version.text(),
                     !entry.snapshot_path.empty() ? ", from the snapshot " + entry.snapshot_path
                     : names.empty()
                         ? ""
                         : fmt::format(", of {}: {}", count_of(std::ssize(names), "file"),
                                       first_line(join(names), 300)));
}

std::string sweep_text(const LoadedConfig& loaded, const History& earlier,
                       std::optional<int> ranks) {
  const Config& config = loaded.config;
  std::string text = fmt::format("{}: {}\n", config.name, plan_text(config, earlier));
  if (!config.objective.metric.empty())
    text += fmt::format("Goal: {}\n", goal_text(config.objective));
  const Progress& progress = config.objective.progress;
  if (progress.kind != Progress::Kind::epochs) {
    text += fmt::format("Progress: {}\n", progress.kind == Progress::Kind::seconds
                                              ? "the seconds for which a trial has trained"
                                              : progress.name + ", as a trial reports it");
  }
  text += space_text(config.space);
  if (config.space_grows)
    text += "Searched: the parameters that the objective asks for with suggest_*\n";
  const std::vector<int>& sizes = config.trial.sizing.sizes;
  text +=
      fmt::format("Slots: {} each{}\n", sizes_text(sizes),
                  ranks && sizes.size() == 1 ? fmt::format("; {} make {}", count_of(*ranks, "rank"),
                                                           count_of(*ranks / sizes.front(), "slot"))
                                             : "");
  if (!config.groups.empty()) {
    text +=
        fmt::format("Groups: {}, by {}\n", config.groups.size(), join(config.objective.group_by));
  }
  if (!config.is_open_ended()) {
    const std::int64_t trials = planned_configurations(config, earlier) * config.repeats;
    if (const auto* limit = std::get_if<double>(&progress.max)) {
      text +=
          fmt::format("At most {} in all\n", progress.text(static_cast<double>(trials) * *limit));
    } else if (config.epochs) {
      text += fmt::format("At most {} in all\n", count_of(trials * *config.epochs, "epoch"));
    }
  }
  return text + code_text(loaded) + fmt::format("Directory: {}\n", config.directory.string());
}

std::string mpi_line(const std::string& text) { return fmt::format("MPI: {}\n", text); }

ExitStatus print_verdict(const slurm::Plan& plan, const std::string& preamble, bool json) {
  const bool refused = slurm::has_error(plan.findings);
  std::string text = preamble;
  for (const slurm::Finding& finding : plan.findings) text += slurm::to_text(finding) + "\n";
  text += refused                 ? "The sweep would be refused.\n"
          : plan.findings.empty() ? "No findings.\n"
                                  : "The sweep can run.\n";
  write_out(json ? check_json(plan) : text);
  return refused ? ExitStatus::refused : ExitStatus::done;
}

// What the directory holds, with what `hpsweep add` has left there. Exits 2 if that sweep cannot be
// resumed.
History check_earlier_sweep(const Config& config, const ConfigSource& source, slurm::Plan& plan) {
  History history(config.objective);
  if (source.fresh) return history;
  read_for_resume(config, history, [&](const Record& record) { history.apply(record); });
  if (const auto changes = check_config_changes(config, history); !changes.empty())
    write_error(fmt::format("hpsweep: the sweep would accept a change of {}\n", join(changes)));
  if (const auto found = find_code_change(config, history))
    plan.findings.push_back({slurm::Severity::warning, found->code, found->message, found->remedy});
  history.pause_running();
  const Sizing& sizing = config.trial.sizing;
  for (const SizeWait& wait :
       size_waits(sizing, history, {sizing.sizes.begin(), sizing.sizes.end()})) {
    const auto [code, message, remedy] = wait.finding();
    plan.findings.push_back({slurm::Severity::warning, code, message, remedy});
  }
  for (const Added& waiting : read_additions(config.directory, history)) history.apply(waiting);
  return history;
}

ExitStatus check_in_job(Job& job, const ConfigSource& source, bool json) {
  const bool ready = job.prepare(source);
  slurm::Plan plan = job.plan();
  History earlier(job.loaded().config.objective);
  if (ready) {
    job.rendezvous().together("reading the journal", [&] {
      if (job.runner() != nullptr) job.runner()->shut_down();
      if (job.prints()) earlier = check_earlier_sweep(job.loaded().config, source, plan);
    });
  }
  if (!job.prints()) return ExitStatus::done;
  print_notes(job.loaded());
  warn_if_it_cannot_join(job.loaded(), source);
  return print_verdict(
      plan,
      plan.ranks.empty() ? ""
                         : sweep_text(job.loaded(), earlier, job.world().size()) +
                               mpi_line(job.mpi() ? job.mpi()->text() : "not needed for one rank") +
                               slurm::placement_table(plan),
      json);
}

// It starts no MPI, which many login nodes do not allow.
ExitStatus check_on_login_node(const ConfigSource& source, bool json) {
  const MpiOutlook mpi = mpi_outlook();
  use_own_python_environment();
  const LoadedConfig loaded = load_config(source);
  print_notes(loaded);
  warn_if_it_cannot_join(loaded, source);
  const Config& config = loaded.config;
  make_runner(config, nullptr)->shut_down();
  if (const auto& layout = loaded.data) {
    std::vector<std::byte> memory(layout->bytes());
    open_data(*config.data)->read_into(memory);
    view_data(config, *layout, memory);
  }

  slurm::BatchJob job = batch_job(loaded, source);
  const bool has_request = !config.slurm.empty();
  if (has_request) mpi.describe_in(job);
  slurm::Plan plan;
  const History earlier = check_earlier_sweep(config, source, plan);
  std::ranges::copy(loaded.findings, std::back_inserter(plan.findings));
  if (const auto why = why_unwritable(config.directory)) {
    plan.findings.push_back(directory_finding(config.directory, host_name(),
                                              fmt::format("it cannot be written ({})", *why)));
    slurm::drop_ignored(plan.findings, config.ignored_findings);
  }
  for (const slurm::Finding& finding :
       has_request ? slurm::check_request(job) : std::vector<slurm::Finding>{}) {
    plan.findings.push_back(finding);
  }
  return print_verdict(
      plan,
      sweep_text(loaded, earlier, has_request ? slurm::requested_ranks(job) : std::nullopt) +
          mpi_line(mpi.text),
      json);
}

}  // namespace

ExitStatus check_command(const Arguments& arguments) {
  if (arguments.only_directory) {
    write_out(sweep_directory(config_source(arguments)).string() + "\n");
    return ExitStatus::done;
  }
  // In salloc's shell, on the login node, a job is known but this process is no part of it.
  const slurm::Allocation allocation = slurm::read_allocation(slurm::current_environment());
  const bool on_login_node = allocation.launch == slurm::Launch::none ||
                             (allocation.launch == slurm::Launch::plain && allocation.node.empty());
  ConfigSource source = config_source(arguments);
  source.only_checks = true;
  if (on_login_node) return check_on_login_node(source, arguments.json);
  Job& job = *new Job;
  job.run_to_exit([&] { return check_in_job(job, source, arguments.json); });
}

}  // namespace hpsweep

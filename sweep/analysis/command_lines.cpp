#include "sweep/analysis/command_lines.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/gpus_per_rank.hpp"
#include "core/base/text.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/history/spending.hpp"
#include "sweep/study/addition.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

// As a config spells it.
std::string budget_value(Budget::Unit unit, double seconds) {
  if (unit == Budget::Unit::time) return duration_text(std::ceil(seconds));
  return fmt::format("{:g} {}-hours", *parse_number<double>(fmt::format("{:.2g}", seconds / 3600)),
                     unit == Budget::Unit::gpus ? "gpu" : "core");
}

}  // namespace

CommandLines::CommandLines(std::filesystem::path directory, const History& history)
    : directory_(std::move(directory)),
      history_(history),
      job_(history.jobs().latest_leader().joined),
      config_(read_stored_config(history.jobs().last_launch()->config)) {}

std::string CommandLines::program(int ranks, const std::string& command) const {
  const std::string plain = "hpsweep" + command;
  if (!job_.job.empty())
    return ranks == job_.ranks ? "srun " + plain : fmt::format("srun --ntasks={} {}", ranks, plain);
  if (job_.allocation.nodes.size() > 1) return fmt::format("mpirun -np {} {}", ranks, plain);
  return ranks > 1 ? fmt::format("{} --ranks {}", plain, ranks) : plain;
}

std::string CommandLines::resume(const std::string& flags, int ranks) const {
  const std::string file = shell_quote((directory_ / stored_config_name).string());
  if (uses_sbatch()) return fmt::format("hpsweep sbatch {}{} | sbatch", file, flags);
  return fmt::format("{} {}{}", program(ranks), file, flags);
}

std::string CommandLines::retry_failed() const {
  // The stored config names the old snapshot, which lacks the user's fix.
  const char* new_snapshot = config_.trial.entry.snapshot ? " --set trial.snapshot=true" : "";
  return resume(fmt::format(" --retry-failed{}", new_snapshot), job_.ranks);
}

std::vector<std::string> CommandLines::replay_around(int ranks) const {
  const std::string sweep = " " + shell_quote(directory_.string()) + " ";
  if (uses_sbatch()) return {"hpsweep replay" + sweep, " --sbatch | sbatch"};
  return {program(ranks, " replay") + sweep, ""};
}

std::vector<std::string> CommandLines::replay() const {
  return replay_around(config_.trial.sizing.most_ranks());
}

std::string CommandLines::replay_top(int top, int repeats, bool fresh) const {
  return join(replay_around(job_.ranks),
              fmt::format("--top {} --repeats {}{}", top, repeats, fresh ? " --fresh" : ""));
}

bool CommandLines::has_all_trials() const {
  return history_.trials().configurations() >= configuration_budget(config_, history_);
}

std::string CommandLines::resume_with_changes(std::vector<std::string> assignments,
                                              std::string flags, int ranks) const {
  if (trial_that_met_goal(config_, history_)) return "";
  if (has_all_trials() && config_.trials_asked) {
    const std::int64_t spent =
        std::max<std::int64_t>(*config_.trials_asked, history_.trials().configurations() -
                                                          history_.changes().added_trials());
    assignments.push_back(
        fmt::format("sweep.trials={}", spent + std::max<std::int64_t>(10, spent / 2)));
  }
  const Jobs& jobs = history_.jobs();
  const Interruption reason = jobs.closed() ? jobs.closed()->reason : Interruption::none;
  if (const auto& budget = config_.budget; budget && reason == Interruption::budget) {
    const double spent = Spending(*budget, jobs, jobs.latest_time()).spent();
    assignments.push_back("sweep.budget=" +
                          budget_value(budget->unit, 1.5 * std::max(spent, budget->seconds)));
  }
  if (config_.patience && reason == Interruption::patience)
    assignments.push_back(fmt::format("stop.patience={}", 2 * *config_.patience));
  try {
    Document document(history_.jobs().last_launch()->config, "the config in the journal");
    for (const std::string& assignment : assignments) document.override_with(assignment);
    read_config(document, {});
  } catch (const Error&) {
    return "";  // As when search.points names a value that the change would rule out.
  }
  for (const std::string& assignment : assignments) flags += " --set " + shell_quote(assignment);
  return resume(flags, ranks);
}

std::string CommandLines::search_on() const {
  return has_all_trials() ? "" : resume_with_changes({}, "", job_.ranks);
}

std::string CommandLines::change_space(const std::vector<std::string>& assignments) const {
  return config_.search.source == PointSource::list
             ? ""
             : resume_with_changes(assignments, " --accept-changes", job_.ranks);
}

std::string CommandLines::share_gpus(double share) const {
  // A batch script asks for a task for each share, unless [slurm] gives the number of tasks.
  const bool has_fixed_tasks = std::ranges::any_of(
      config_.slurm, [](const Value::Entry& entry) { return entry.name.starts_with("ntasks"); });
  if (has_fixed_tasks || (has_all_trials() && (config_.search.is_finite() || !config_.searches())))
    return "";
  const int ranks = job_.ranks * ranks_per_gpu(share) /
                    ranks_per_gpu(config_.trial.sizing.gpus_per_rank.value_or(1));
  return resume_with_changes({fmt::format("trial.gpus_per_rank={:g}", share)}, "", ranks);
}

}  // namespace hpsweep

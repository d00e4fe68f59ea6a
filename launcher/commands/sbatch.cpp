#include "launcher/code/snapshot.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/startup/code.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/startup/mpi_search.hpp"
#include "launcher/store/queue.hpp"
#include "launcher/store/resume.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/worker/runners/python.hpp"

namespace hpsweep {

namespace {

// An Optuna script may need a GPU or a file that only the compute nodes have.
LoadedConfig load_on_login_node(ConfigSource& source) {
  try {
    return load_config(source);
  } catch (const ScriptFailed& error) {
    write_error(fmt::format(
        "hpsweep: warning: the job will fail unless this is due to the login node: {}\n",
        error.what()));
    source.skips_optuna_script = true;
    return load_config(source);
  }
}

}  // namespace

ExitStatus sbatch_command(const Arguments& arguments) {
  return print_batch_script(config_source(arguments),
                            [&](slurm::BatchJob& job) { job.commented = arguments.commented; });
}

ExitStatus print_batch_script(ConfigSource source,
                              const std::function<void(slurm::BatchJob&)>& adjust) {
  const MpiOutlook mpi = mpi_outlook();
  use_own_python_environment();
  const LoadedConfig loaded = load_on_login_node(source);
  slurm::BatchJob job = batch_job(loaded, source);
  mpi.describe_in(job);
  adjust(job);
  std::vector<slurm::Finding> findings = slurm::check_request(job);
  findings.insert(findings.end(), loaded.findings.begin(), loaded.findings.end());
  print_notes(loaded);
  warn_if_it_cannot_join(loaded, source);
  try {
    if (!source.fresh && !source.skips_optuna_script) check_resumable(loaded.config);
  } catch (const Error& error) {
    // The directory may yet be moved or mended before the job starts.
    write_error(fmt::format("hpsweep: warning: the job would be refused: {}\n", error.what()));
  }
  for (const slurm::Finding& finding : findings) write_error(slurm::to_text(finding) + "\n");
  // With no script, `hpsweep sbatch config.toml | sbatch` queues nothing.
  if (slurm::has_error(findings)) {
    discard_unused_snapshot(loaded);
    return ExitStatus::refused;
  }
  if (const std::string& snapshot = loaded.config.trial.entry.snapshot_path; !snapshot.empty())
    Snapshot(snapshot).note_submission();
  job.comment = expect_job(loaded.config.directory);
  write_out(slurm::batch_script(job));
  return ExitStatus::done;
}

}  // namespace hpsweep

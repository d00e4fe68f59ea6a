#include "launcher/commands/commands.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/system/streams.hpp"

namespace hpsweep {

ExitStatus sbatch_command(const Arguments& arguments) {
  const ConfigSource source = config_source(arguments);
  const LoadedConfig loaded = load_config(source);
  slurm::BatchJob job = batch_job(loaded, source);
  job.commented = arguments.commented;
  const std::vector<slurm::Finding> findings = slurm::check_request(job);
  print_notes(loaded);
  for (const slurm::Finding& finding : findings) write_error(slurm::to_text(finding) + "\n");
  // With no script, `hpsweep sbatch config.toml | sbatch` queues nothing.
  if (slurm::has_error(findings)) return ExitStatus::refused;
  write_out(slurm::batch_script(job));
  return ExitStatus::done;
}

}  // namespace hpsweep

#include "slurm/schedulers.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "core/base/duration.hpp"
#include "core/base/files.hpp"
#include "core/base/text.hpp"
#include "slurm/ask.hpp"

namespace hpsweep::slurm {
namespace {

// From a line of `qstat -f` such as "    Resource_List.walltime = 01:00:00".
std::optional<double> pbs_duration(std::string_view listing, std::string_view attribute) {
  for (const std::string_view line : split(listing, '\n')) {
    const auto sides = split(line, '=');
    if (trim(sides.front()) == attribute) return parse_duration(trim(sides.back()));
  }
  return std::nullopt;
}

std::optional<double> seconds_left_in_pbs(const Environment& environment) {
  // PBS writes the node file as the job starts, and brings the time used up to date only rarely.
  struct stat node_file{};
  const bool is_there = ::stat(text_of(environment, "PBS_NODEFILE").c_str(), &node_file) == 0;
  const double age =
      is_there ? std::max(0.0, unix_seconds() - static_cast<double>(node_file.st_mtime)) : 0;
  const auto torque_limit = parse_duration(text_of(environment, "PBS_WALLTIME"));
  if (torque_limit > 0 && is_there) return *torque_limit - age;
  const std::string listing = ask({"qstat", "-f", text_of(environment, "PBS_JOBID")});
  const auto limit = pbs_duration(listing, "Resource_List.walltime");
  if (!limit) return std::nullopt;
  return *limit - std::max(age, pbs_duration(listing, "resources_used.walltime").value_or(0));
}

// bjobs prints whole hours and minutes, as in "1:30 L". Any other letter marks a mere estimate.
std::optional<double> seconds_left_in_lsf(const Environment& environment) {
  std::string job = text_of(environment, "LSB_JOBID");
  if (const std::string index = text_of(environment, "LSB_JOBINDEX"); parse_number<int>(index) > 0)
    job += "[" + index + "]";
  const std::string answer = ask({"bjobs", "-noheader", "-o", "time_left", job});
  if (!answer.ends_with(" L")) return std::nullopt;
  std::string time(split(answer, ' ').front());
  if (std::ranges::count(time, ':') == 1) time += ":00";  // LSB_HMS_TIME_FORMAT adds the seconds.
  return parse_slurm_time(time);
}

std::optional<double> seconds_left_in_flux() {
  constexpr double unlimited = 0x7fffffff;
  const auto seconds = parse_number<double>(ask({"flux", "job", "timeleft"}));
  return seconds < unlimited ? seconds : std::nullopt;
}

}  // namespace

std::optional<double> seconds_left_in_other_job(const Environment& environment) {
  // Flux comes first, since it may run inside another scheduler's job.
  if (environment.contains("FLUX_URI") || environment.contains("FLUX_JOB_ID")) {
    if (const auto seconds = seconds_left_in_flux()) return seconds;
  }
  // SLURM's stand-in for qsub sets PBS's variables too.
  if (environment.contains("SLURM_JOB_ID")) return std::nullopt;
  if (environment.contains("PBS_JOBID")) return seconds_left_in_pbs(environment);
  if (environment.contains("LSB_JOBID")) return seconds_left_in_lsf(environment);
  return std::nullopt;
}

std::vector<std::string> nodes_of_other_job(const Environment& environment) {
  if (environment.contains("SLURM_JOB_ID") || environment.contains("FLUX_URI")) return {};
  std::set<std::string> nodes;
  const auto add = [&](std::string_view host) {
    if (!host.empty()) nodes.emplace(split(host, '.').front());
  };
  const std::string lines = read_file(text_of(environment, "PBS_NODEFILE"), 64 << 20).value_or("");
  for (const std::string_view line : split(lines, '\n')) add(trim(line));
  const std::string pairs = text_of(environment, "LSB_MCPU_HOSTS");  // "n1 4 n2 4"
  const auto words = split(pairs, ' ');
  for (std::size_t i = 0; i < words.size(); i += 2) add(words[i]);
  return {nodes.begin(), nodes.end()};
}

}  // namespace hpsweep::slurm

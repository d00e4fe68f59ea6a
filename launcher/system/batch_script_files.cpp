#include "launcher/system/batch_script_files.hpp"

#include <unistd.h>

#include <fstream>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

constexpr const char* job_files_variable = "HPSWEEP_JOB_FILES";

// Empty if there is no script, and no file has that name.
std::string job_file(const char* ending) {
  const auto stem = environment_variable(job_files_variable);
  return stem ? *stem + ending : "";
}

}  // namespace

bool batch_script_was_warned() { return ::access(job_file(".warning").c_str(), F_OK) == 0; }

// If this fails, as on a full disk, the script goes by the launcher's status.
void leave_status_for_batch_script(ExitStatus status) {
  std::ofstream(job_file(".status")) << static_cast<int>(status) << '\n';
}

void stand_in_for_batch_script(const std::string& folder) {
  ::setenv(job_files_variable, (folder + "/job").c_str(), 1);
}

std::optional<ExitStatus> status_left_by_rank_zero() {
  int status = 0;
  if (!(std::ifstream(job_file(".status")) >> status)) return std::nullopt;
  return static_cast<ExitStatus>(status);
}

}  // namespace hpsweep

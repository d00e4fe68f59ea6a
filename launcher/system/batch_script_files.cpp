#include "launcher/system/batch_script_files.hpp"

#include <unistd.h>

#include <fstream>

#include "core/base/text.hpp"

namespace hpsweep {

bool batch_script_was_warned() {
  const auto stem = environment_variable("HPSWEEP_JOB_FILES");
  return stem && ::access((*stem + ".warning").c_str(), F_OK) == 0;
}

// If this fails, as on a full disk, the script goes by the launcher's status.
void leave_status_for_batch_script(ExitStatus status) {
  if (const auto stem = environment_variable("HPSWEEP_JOB_FILES"))
    std::ofstream(*stem + ".status") << static_cast<int>(status) << '\n';
}

}  // namespace hpsweep

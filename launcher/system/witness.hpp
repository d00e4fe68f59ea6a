#pragma once

#include "launcher/system/spawn.hpp"

// A small process beside the rank. If the rank is killed and the witness is not, the witness writes
// the rank's note to a file. That tells the kernel's out-of-memory killer from the end of the job.
namespace hpsweep::witness {

void start(const fs::path& file, const Variables& variables);

void set_note(std::string_view note);
// Any thread may call it, also if there is no witness.
void clear_note();

}  // namespace hpsweep::witness

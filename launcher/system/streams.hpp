#pragma once

#include <string_view>

// The standard output and error that the program was started with, even while a trial's output is
// captured. All but redirect_streams() is safe in a signal handler.
namespace hpsweep {

void write_out(std::string_view text);
void write_error(std::string_view text);

// Points descriptors 1 and 2 at `descriptor`, and back.
void redirect_streams(int descriptor);
void restore_streams();

}  // namespace hpsweep

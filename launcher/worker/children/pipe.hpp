#pragma once

#include <initializer_list>

#include "core/base/files.hpp"

namespace hpsweep {

// Returns when a descriptor can be read, or after that long. Those below 0 are passed over.
void await_input(std::initializer_list<int> descriptors, double seconds);

// Appends what a non-blocking descriptor has. Returns false if it had nothing.
bool read_available(int descriptor, std::string& text);

// Where a child prints. The reading end never blocks.
struct Pipe {
  File reader, writer;

  static Pipe plain();
  // A program flushes each line that it prints to a terminal. It is a pipe where there is none.
  static Pipe terminal();
};

}  // namespace hpsweep

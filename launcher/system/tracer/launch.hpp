#pragma once

#include <cstddef>

#include "launcher/system/tracer/path.hpp"

namespace hpsweep::tracing {

// A program that a trial starts, with the arguments and variables that it is to get.
class Launch {
 public:
  // How many pointers the constructor needs as `room`, which has to be on the caller's stack.
  static std::size_t room_for(char* const* arguments, char* const* variables);
  Launch(const char* path, char* const* given_arguments, char* const* given_variables,
         const char** room);

  const char* program;
  char* const* arguments;
  char* const* variables;

 private:
  void find_script(const char** room);
  void restore_tracer(const char** room);

  Path program_, script_, preload_;
};

}  // namespace hpsweep::tracing

#include "launcher/system/spawn.hpp"

#include <spawn.h>

#include <algorithm>
#include <csignal>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/system/installation.hpp"

namespace hpsweep {

void refuse_nul(const std::string& text) {
  if (text.find('\0') != text.npos)
    fail("a program cannot be given the NUL in {}; remove it", first_line(text, 60));
}

pid_t spawn_helper(const std::string& name, std::vector<std::string> arguments,
                   const Variables& variables, const std::vector<int>& streams,
                   ProcessGroup group) {
  static const fs::path directory = module_directory();
  const fs::path program = directory / name;
  arguments.insert(arguments.begin(), name);
  std::vector<std::string> assignments;
  assignments.reserve(variables.size());
  for (const auto& [variable, value] : variables) assignments.push_back(variable + "=" + value);
  std::ranges::for_each(arguments, refuse_nul);
  std::ranges::for_each(assignments, refuse_nul);
  const std::vector<char*> argv = c_strings(arguments), environment = c_strings(assignments);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < std::ssize(streams); ++stream)
    ::posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t all;
  ::sigfillset(&all);
  ::posix_spawnattr_setsigmask(&attributes, &all);
  ::posix_spawnattr_setflags(
      &attributes,
      POSIX_SPAWN_SETSIGMASK | (group == ProcessGroup::own ? POSIX_SPAWN_SETPGROUP : 0));
  pid_t pid = 0;
  const int code =
      ::posix_spawn(&pid, program.c_str(), &actions, &attributes, argv.data(), environment.data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code == E2BIG)
    fail(
        "an argument or HPSWEEP_PARAMS is past the system's limit of 128 KiB; pass bulky values in "
        "a file");
  if (code != 0) fail_on_file("run", program, code);
  return pid;
}

}  // namespace hpsweep

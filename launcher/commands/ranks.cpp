#include <unistd.h>

#include <cerrno>

#include "launcher/commands/commands.hpp"
#include "launcher/startup/mpi_search.hpp"
#include "launcher/system/installation.hpp"
#include "slurm/mpi_choice.hpp"

namespace hpsweep {

void become_ranks(int ranks, const std::vector<std::string>& words) {
  const slurm::Allocation allocation = slurm::read_allocation(slurm::current_environment());
  // A shell from `srun --pty` is a step of one task, in which mpirun may start more.
  if (slurm::needs_mpi(allocation))
    reject("srun or mpirun has started several ranks already; leave --ranks out");
  if (ranks == 1) return;
  std::vector<std::string> command = mpirun_command(ranks);
  command.push_back(program_path());
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--ranks") {
      ++word;
    } else if (!word->starts_with("--ranks=")) {
      command.push_back(*word);
    }
  }
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execv(arguments.front(), arguments.data());
  fail_on_file("start", command.front(), errno);
}

}  // namespace hpsweep

// rank-witness DIRECTORY FILE PARENT waits for its rank to end. If the rank was in a trial then, it
// writes the rank's note to FILE. SIGKILL, as from the kernel when memory runs out, gives the rank
// no chance to do that itself. Standard input is a pipe from the rank, and standard output is the
// memory in which the rank keeps the note, which is empty between trials.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>

int main(int argc, char** argv) {
  std::array<char, 1024> note{};
  if (argc != 4 || ::read(STDIN_FILENO, note.data(), 1) != 0) return 1;
  if (::pread(STDOUT_FILENO, note.data(), note.size() - 1, 0) <= 0 || note[0] == '\0') return 0;
  // MPI ends a rank whose launcher has been killed.
  if (::kill(static_cast<pid_t>(std::strtol(argv[3], nullptr, 10)), 0) != 0 && errno == ESRCH)
    return 0;
  // Whoever kills the whole job from outside gets to this process too within a moment.
  const timespec moment{.tv_nsec = 30'000'000};
  ::nanosleep(&moment, nullptr);
  ::mkdir(argv[1], 0777);
  const int file = ::open(argv[2], O_WRONLY | O_CREAT | O_EXCL, 0666);
  return ::write(file, note.data(), std::strlen(note.data())) > 0 ? 0 : 1;
}

#include "launcher/system/witness.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>

namespace hpsweep::witness {
namespace {

constexpr std::size_t note_bytes = 1024;
std::atomic<char*> shared_note = nullptr;

// The first byte says whether there is a note.
void set_first_byte(char byte) {
  if (char* note = shared_note) std::atomic_ref<char>{* note} = byte;
}

}  // namespace

void start(const fs::path& file, const Variables& variables) {
  const File memory(::memfd_create("note", MFD_CLOEXEC), "shared memory");
  memory.truncate(note_bytes);
  void* mapped =
      ::mmap(nullptr, note_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.descriptor(), 0);
  if (mapped == MAP_FAILED) fail_on_file("map", memory.path(), errno);
  shared_note = static_cast<char*>(mapped);

  // The writing end stays open until this process ends.
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_on_file("make", "a pipe", errno);
  const File reader(ends[0], "a pipe");
  // In the rank's process group, so that mpirun kills the witnesses of the ranks that it kills.
  spawn_helper("rank-witness", {file.parent_path(), file, std::to_string(::getppid())}, variables,
               {reader.descriptor(), memory.descriptor(), memory.descriptor()}, ProcessGroup::same);
}

void set_note(std::string_view note) {
  char* rest = shared_note + 1;
  rest[note.copy(rest, note_bytes - 2, 1)] = '\0';
  set_first_byte(note.front());
}

void clear_note() { set_first_byte('\0'); }

}  // namespace hpsweep::witness

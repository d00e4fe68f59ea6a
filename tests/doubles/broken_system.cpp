// A TEST DOUBLE, for LD_PRELOAD, of a machine with a fault. On the rank BROKEN_RANK, the MPI call
// named by BROKEN_CALL never returns. With BROKEN_LOCKS, file locks fail as on some Lustre mounts.
// As Cray's MPI does without its GPU library, it aborts if MPICH_GPU_SUPPORT_ENABLED is 1.
// The file TRACE_MPI gets the thread level asked for, and each attribute that a library makes.
// With BROKEN_SYNC=hold, the sync of a checkpoint waits while the file `hold` exists, and with
// BROKEN_SYNC=full it finds the disk full. BROKEN_PART_SYNC does the same to a checkpoint's parts.
// With BROKEN_SYNC=io, it fails with an input/output error. Closing a file whose name has
// BROKEN_CLOSE in it finds the quota full, as on NFS. BROKEN_PTRACE forbids reading and writing
// another process's memory. With BROKEN_OPEN, opening a file under runs/ waits while the file of
// that name exists. With BROKEN_DELAY, each open, read, write, sync, close, listing, renaming and
// deletion under runs/ takes that many microseconds while the file `slow` exists. BROKEN_ONCE names
// `pwrite` or `fsync`: once the file `armed` exists, that call fails once on a file with the
// file's text in its name. A failed sync loses what was written since the last one, as on NFS.
#include <mpi.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace {

constexpr int at_working_directory = -100;  // <fcntl.h> would clash with flock() below.

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void enter(std::string_view call) {
  while (variable("BROKEN_CALL") == call &&
         variable("BROKEN_RANK") == variable("OMPI_COMM_WORLD_RANK"))
    ::pause();
}

void trace(const char* what) {
  if (variable("TRACE_MPI").empty()) return;
  std::ofstream(std::string(variable("TRACE_MPI")), std::ios::app) << what << '\n';
}

std::string name_of(int descriptor) {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), unknown);
}

void delay(std::string_view path) {
  if (variable("BROKEN_DELAY").empty() || path.find("/runs/") == path.npos) return;
  if (::access("slow", F_OK) == 0) ::usleep(std::stoi(std::getenv("BROKEN_DELAY")));
}

void delay(int descriptor) {
  if (!variable("BROKEN_DELAY").empty()) delay(name_of(descriptor));
}

bool fails_once(std::string_view call, int descriptor) {
  std::string name;
  if (variable("BROKEN_ONCE") != call || !(std::ifstream("armed") >> name)) return false;
  const bool fails = name_of(descriptor).find(name) != name.npos && ::rename("armed", "fired") == 0;
  errno = EIO;
  return fails;
}

// By descriptor: the offset and size of the latest write that has not been synced.
std::array<std::atomic<std::uint64_t>, 1024> unsynced_at, unsynced_bytes;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these names are the libraries'.
extern "C" {

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  enter("MPI_Init_thread");
  if (variable("MPICH_GPU_SUPPORT_ENABLED") == "1") std::abort();
  trace(required == MPI_THREAD_MULTIPLE ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SERIALIZED");
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Comm_create_keyval(MPI_Comm_copy_attr_function* on_copy,
                           MPI_Comm_delete_attr_function* on_delete, int* key, void* state) {
  trace("MPI_Comm_create_keyval");
  return PMPI_Comm_create_keyval(on_copy, on_delete, key, state);
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* part) {
  if (variable("COUNT_COMMUNICATORS") == "1") std::fputs("made a communicator\n", stderr);
  return PMPI_Comm_split(comm, color, key, part);
}

int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm* part) {
  enter("MPI_Comm_split_type");
  return PMPI_Comm_split_type(comm, type, key, info, part);
}

int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  enter("MPI_Iallreduce");
  return PMPI_Iallreduce(in, out, count, type, op, comm, request);
}

int MPI_Finalize() {
  enter("MPI_Finalize");
  return PMPI_Finalize();
}

ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t at) {
  delay(descriptor);
  if (fails_once("pwrite", descriptor)) return -1;
  unsynced_at[descriptor % unsynced_at.size()] = at;
  unsynced_bytes[descriptor % unsynced_at.size()] = size;
  return ::syscall(SYS_pwrite64, descriptor, bytes, size, at);
}

ssize_t pread(int descriptor, void* bytes, size_t size, off_t at) {
  delay(descriptor);
  return ::syscall(SYS_pread64, descriptor, bytes, size, at);
}

int unlink(const char* path) noexcept {
  delay(path);
  return static_cast<int>(::syscall(SYS_unlinkat, at_working_directory, path, 0));
}

int rename(const char* from, const char* to) noexcept {
  delay(from);
  return static_cast<int>(
      ::syscall(SYS_renameat2, at_working_directory, from, at_working_directory, to, 0));
}

int openat(int folder, const char* path, int flags,
           ...) {  // NOLINT(cert-dcl50-cpp, modernize-avoid-variadic-functions)
  std::va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  delay(path);
  return static_cast<int>(::syscall(SYS_openat, folder, path, flags, mode));
}

int fsync(int descriptor) {
  delay(descriptor);
  const std::string zeros(unsynced_bytes[descriptor % unsynced_at.size()].exchange(0), '\0');
  if (!zeros.empty() && fails_once("fsync", descriptor)) {
    ::syscall(SYS_pwrite64, descriptor, zeros.data(), zeros.size(),
              unsynced_at[descriptor % unsynced_at.size()].load());
    return -1;
  }
  const std::filesystem::path path = name_of(descriptor);
  const std::string_view fault =
      path.parent_path().filename() == "checkpoints" ? variable("BROKEN_SYNC")
      : path.parent_path().extension() == ".parts"   ? variable("BROKEN_PART_SYNC")
                                                     : "";
  while (fault == "hold" && ::access("hold", F_OK) == 0) ::usleep(10'000);
  errno = fault == "io" ? EIO : ENOSPC;
  return fault == "full" || fault == "io" ? -1 : static_cast<int>(::syscall(SYS_fsync, descriptor));
}

int open(const char* path, int flags,
         ...) {  // NOLINT(cert-dcl50-cpp, modernize-avoid-variadic-functions)
  std::va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  const bool may_wait = !variable("BROKEN_OPEN").empty() && std::strstr(path, "/runs/") != nullptr;
  while (may_wait && ::access(std::getenv("BROKEN_OPEN"), F_OK) == 0) ::usleep(20'000);
  return openat(at_working_directory, path, flags, mode);
}

int close(int descriptor) {
  delay(descriptor);
  const std::string_view name = variable("BROKEN_CLOSE");
  const bool fails = !name.empty() && name_of(descriptor).find(name) != std::string::npos;
  const auto result = static_cast<int>(::syscall(SYS_close, descriptor));
  if (fails) errno = EDQUOT;
  return fails ? -1 : result;
}

ssize_t process_vm_readv(pid_t pid, const iovec* here, unsigned long here_count, const iovec* there,
                         unsigned long there_count, unsigned long flags) noexcept {
  errno = EPERM;
  if (!variable("BROKEN_PTRACE").empty()) return -1;
  return ::syscall(SYS_process_vm_readv, pid, here, here_count, there, there_count, flags);
}

ssize_t process_vm_writev(pid_t pid, const iovec* here, unsigned long here_count,
                          const iovec* there, unsigned long there_count,
                          unsigned long flags) noexcept {
  errno = EPERM;
  if (!variable("BROKEN_PTRACE").empty()) return -1;
  return ::syscall(SYS_process_vm_writev, pid, here, here_count, there, there_count, flags);
}

int flock(int /*descriptor*/, int /*operation*/) {
  errno = ENOLCK;
  return variable("BROKEN_LOCKS").empty() ? 0 : -1;
}
}
// NOLINTEND(readability-identifier-naming)

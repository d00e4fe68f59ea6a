// file-tracer.so is preloaded into a trial's processes, and stands between them and the C library's
// calls on files. So a trial runs in the user's own folder and yet reads its code from the
// snapshot, and the rank knows which code it has read and which files it has written.
//
// It is linked without the C and C++ libraries. It takes the C library of whichever program it is
// in, which may be that of an older system in a container.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "launcher/system/save_events.hpp"
#include "launcher/system/tracer/launch.hpp"
#include "launcher/system/tracer/routes.hpp"
#include "launcher/system/tracer/save_call.hpp"

namespace hpsweep::tracing {
namespace {

// From this type, compilers allow a cast to any function's.
auto as_any(auto* function) { return reinterpret_cast<void (*)()>(function); }

// The path that a call is to use. Finding it leaves errno as it was.
class Routed {
 public:
  Routed(int folder, const char* path, Look look) : path_(path) { read(folder, look); }
  Routed(int folder, const char* path, int open_flags) : path_(path) { open(folder, open_flags); }
  Routed(const char* path, Text fopen_mode) : path_(path) {
    const int access = fopen_mode.find('+') != Text::npos ? O_RDWR
                       : fopen_mode.starts_with('r')      ? O_RDONLY
                                                          : O_WRONLY;
    open(AT_FDCWD, access | (fopen_mode.starts_with('w') ? O_TRUNC : 0));
  }
  const char* operator*() const { return path_; }

 private:
  void read(int folder, Look look) {
    path_ = route_reading(folder, path_, look, room_);
    errno = errno_before_;
  }

  void open(int folder, int flags) {
    const int access = flags & O_ACCMODE;
    if (access == O_RDONLY) {
      save_call_.announce(folder, path_, Access::read);
      tell_if_leftover(folder, path_);
      return read(folder, Look::content);
    }
    const Write replace = access == O_RDWR ? Write::replace_and_read : Write::replace;
    const bool is_change = (flags & (O_TRUNC | O_EXCL)) == 0;
    save_call_.announce(folder, path_, is_change ? Access::change : Access::create);
    if (is_change && access == O_RDWR) tell_if_leftover(folder, path_);
    before_writing(folder, path_, is_change ? Write::change : replace);
    if (is_change && folder == AT_FDCWD) path_ = route_changing(path_, room_);
    errno = errno_before_;
  }

  int errno_before_ = errno;
  const char* path_;
  Path room_;
  SaveCall save_call_;
};

// For a call that gives a file a name or takes one away, and opens nothing.
class Named {
 public:
  Named(int folder, const char* path, Access access) : path_(path) {
    const int errno_before = errno;
    save_call_.announce(folder, path, access);
    if (access == Access::remove) before_writing(folder, path, Write::remove);
    errno = errno_before;
  }
  const char* operator*() const { return path_; }

 private:
  const char* path_;
  SaveCall save_call_;
};

class Renamed {
 public:
  Renamed(int from_folder, const char* from, int folder, const char* to)
      : from_(from_folder, from, Access::leave), to_(folder, to, Access::arrive) {
    before_renaming(from_folder, from, folder, to);
  }

 private:
  Named from_, to_;
};

int routed_status(int folder, const char* path, void* status, int flags) {
  return static_cast<int>(
      ::syscall(SYS_newfstatat, folder, *Routed(folder, path, Look::status), status, flags));
}

// Once a folder's own entries are used up, its listing goes on with those that only its twin has.
// So Python still finds a module that has been renamed since the snapshot was taken.
struct Listing {
  std::atomic<DIR*> own = nullptr;
  DIR* twin = nullptr;
  std::array<char, PATH_MAX> folder{};
};
constinit std::array<Listing, 32> listings;

Listing* find_listing(DIR* own) {
  for (Listing& listing : listings) {
    if (listing.own == own) return &listing;
  }
  return nullptr;
}

Listing* add_listing(DIR* own) {
  for (Listing& listing : listings) {
    if (DIR* none = nullptr; listing.own.compare_exchange_strong(none, own)) return &listing;
  }
  return nullptr;
}

template <class Entry>
Entry* next_entry(DIR* own, Entry* (*read)(DIR*)) {
  const int errno_before = errno;
  Entry* entry = read(own);
  const Listing* listing = entry == nullptr ? find_listing(own) : nullptr;
  if (listing == nullptr || listing->twin == nullptr || errno != errno_before) return entry;
  const Path folder{listing->folder.data()};
  while ((entry = read(listing->twin)) != nullptr && !is_only_in_twin(folder, entry->d_name))
    continue;
  errno = errno_before;
  return entry;
}

}  // namespace

// Defines a function of the C library. The headers declare the same functions, each system in its
// own way, so these have other names in C++.
#define HPSWEEP_DEFINE(Result, name, ...)                                    \
  [[gnu::visibility("default")]] Result hook_##name(__VA_ARGS__) asm(#name); \
  Result hook_##name(__VA_ARGS__)

// The same, for a body that calls the library's own function as next_<name>(). Functions that some
// C libraries lack call the kernel instead.
#define HPSWEEP_HOOK(Result, name, ...)                             \
  static auto next_##name() {                                       \
    static std::atomic<void*> found = nullptr;                      \
    if (found == nullptr) found = ::dlsym(RTLD_NEXT, #name);        \
    return reinterpret_cast<Result (*)(__VA_ARGS__)>(found.load()); \
  }                                                                 \
  HPSWEEP_DEFINE(Result, name, __VA_ARGS__)

// open takes its mode as a variable argument, and on POWER the caller has to know that.
#define HPSWEEP_HOOK_OPEN(name, name_at, checked_name, checked_name_at)                        \
  HPSWEEP_HOOK(int, name, const char* path, int flags, mode_t mode) {                          \
    const auto next = reinterpret_cast<int (*)(const char*, int, ...)>(as_any(next_##name())); \
    return next(*Routed(AT_FDCWD, path, flags), flags, mode);                                  \
  }                                                                                            \
  HPSWEEP_HOOK(int, name_at, int folder, const char* path, int flags, mode_t mode) {           \
    const auto next =                                                                          \
        reinterpret_cast<int (*)(int, const char*, int, ...)>(as_any(next_##name_at()));       \
    return next(folder, *Routed(folder, path, flags), flags, mode);                            \
  }                                                                                            \
  HPSWEEP_HOOK(int, checked_name, const char* path, int flags) {                               \
    return next_##checked_name()(*Routed(AT_FDCWD, path, flags), flags);                       \
  }                                                                                            \
  HPSWEEP_HOOK(int, checked_name_at, int folder, const char* path, int flags) {                \
    return next_##checked_name_at()(folder, *Routed(folder, path, flags), flags);              \
  }
HPSWEEP_HOOK_OPEN(open, openat, __open_2, __openat_2)
HPSWEEP_HOOK_OPEN(open64, openat64, __open64_2, __openat64_2)

#define HPSWEEP_HOOK_CREATE(creat, fopen, freopen)                               \
  HPSWEEP_HOOK(int, creat, const char* path, mode_t mode) {                      \
    return next_##creat()(*Routed(AT_FDCWD, path, O_WRONLY | O_TRUNC), mode);    \
  }                                                                              \
  HPSWEEP_HOOK(FILE*, fopen, const char* path, const char* mode) {               \
    return next_##fopen()(*Routed(path, mode), mode);                            \
  }                                                                              \
  HPSWEEP_HOOK(FILE*, freopen, const char* path, const char* mode, FILE* file) { \
    return next_##freopen()(*Routed(path, mode), mode, file);                    \
  }
HPSWEEP_HOOK_CREATE(creat, fopen, freopen)
HPSWEEP_HOOK_CREATE(creat64, fopen64, freopen64)

// Programs that were built before glibc 2.33 call the functions that take a version.
#define HPSWEEP_HOOK_STAT(name, old_name, flags)                                   \
  HPSWEEP_DEFINE(int, name, const char* path, void* status) {                      \
    return routed_status(AT_FDCWD, path, status, flags);                           \
  }                                                                                \
  HPSWEEP_DEFINE(int, old_name, int /*version*/, const char* path, void* status) { \
    return routed_status(AT_FDCWD, path, status, flags);                           \
  }
HPSWEEP_HOOK_STAT(stat, __xstat, 0)
HPSWEEP_HOOK_STAT(stat64, __xstat64, 0)
HPSWEEP_HOOK_STAT(lstat, __lxstat, AT_SYMLINK_NOFOLLOW)
HPSWEEP_HOOK_STAT(lstat64, __lxstat64, AT_SYMLINK_NOFOLLOW)

#define HPSWEEP_HOOK_STAT_AT(name, old_name)                                                 \
  HPSWEEP_DEFINE(int, name, int folder, const char* path, void* status, int flags) {         \
    return routed_status(folder, path, status, flags);                                       \
  }                                                                                          \
  HPSWEEP_DEFINE(int, old_name, int /*version*/, int folder, const char* path, void* status, \
                 int flags) {                                                                \
    return routed_status(folder, path, status, flags);                                       \
  }
HPSWEEP_HOOK_STAT_AT(fstatat, __fxstatat)
HPSWEEP_HOOK_STAT_AT(fstatat64, __fxstatat64)

HPSWEEP_DEFINE(int, statx, int folder, const char* path, int flags, unsigned mask, void* status) {
  return static_cast<int>(
      ::syscall(SYS_statx, folder, *Routed(folder, path, Look::status), flags, mask, status));
}
HPSWEEP_HOOK(int, access, const char* path, int mode) {
  return next_access()(*Routed(AT_FDCWD, path, Look::status), mode);
}
HPSWEEP_HOOK(int, faccessat, int folder, const char* path, int mode, int flags) {
  return next_faccessat()(folder, *Routed(folder, path, Look::status), mode, flags);
}

HPSWEEP_HOOK(int, chdir, const char* path) {
  Path room;
  return next_chdir()(route_to_input(path, room));
}
HPSWEEP_DEFINE(int, mkdirat, int folder, const char* path, mode_t mode) {
  before_making_folder(folder, path);
  return static_cast<int>(::syscall(SYS_mkdirat, folder, path, mode));
}
HPSWEEP_DEFINE(int, mkdir, const char* path, mode_t mode) {
  return hook_mkdirat(AT_FDCWD, path, mode);
}

// A copy of a file that keeps its attributes needs these.
#define HPSWEEP_HOOK_ATTRIBUTES(list, get)                                                     \
  HPSWEEP_DEFINE(ssize_t, list, const char* path, char* names, size_t size) {                  \
    return ::syscall(SYS_##list, *Routed(AT_FDCWD, path, Look::status), names, size);          \
  }                                                                                            \
  HPSWEEP_DEFINE(ssize_t, get, const char* path, const char* name, void* value, size_t size) { \
    return ::syscall(SYS_##get, *Routed(AT_FDCWD, path, Look::status), name, value, size);     \
  }
HPSWEEP_HOOK_ATTRIBUTES(listxattr, getxattr)
HPSWEEP_HOOK_ATTRIBUTES(llistxattr, lgetxattr)

#define HPSWEEP_LAUNCH(launch)                                                     \
  const std::size_t room = Launch::room_for(arguments, variables) * sizeof(char*); \
  const Launch launch(path, arguments, variables, static_cast<const char**>(__builtin_alloca(room)))

HPSWEEP_DEFINE(int, execve, const char* path, char* const* arguments, char* const* variables) {
  HPSWEEP_LAUNCH(it);
  return static_cast<int>(::syscall(SYS_execve, it.program, it.arguments, it.variables));
}
HPSWEEP_DEFINE(int, execv, const char* path, char* const* arguments) {
  return hook_execve(path, arguments, ::environ);
}
HPSWEEP_HOOK(int, execvpe, const char* path, char* const* arguments, char* const* variables) {
  HPSWEEP_LAUNCH(it);
  return next_execvpe()(it.program, it.arguments, it.variables);
}
HPSWEEP_DEFINE(int, execvp, const char* path, char* const* arguments) {
  return hook_execvpe(path, arguments, ::environ);
}
// Between fork and exec, another thread may have left the loader's lock held.
[[gnu::constructor]] static void find_execvpe() { next_execvpe(); }

#define HPSWEEP_HOOK_SPAWN(name)                                                           \
  HPSWEEP_HOOK(int, name, pid_t* child, const char* path, const void* actions,             \
               const void* options, char* const* arguments, char* const* variables) {      \
    HPSWEEP_LAUNCH(it);                                                                    \
    return next_##name()(child, it.program, actions, options, it.arguments, it.variables); \
  }
HPSWEEP_HOOK_SPAWN(posix_spawn)
HPSWEEP_HOOK_SPAWN(posix_spawnp)

HPSWEEP_HOOK(int, rename, const char* from, const char* to) {
  const Renamed renamed(AT_FDCWD, from, AT_FDCWD, to);
  return next_rename()(from, to);
}
HPSWEEP_HOOK(int, renameat, int from_folder, const char* from, int folder, const char* to) {
  const Renamed renamed(from_folder, from, folder, to);
  return next_renameat()(from_folder, from, folder, to);
}
HPSWEEP_DEFINE(int, renameat2, int from_folder, const char* from, int folder, const char* to,
               unsigned flags) {
  const Renamed renamed(from_folder, from, folder, to);
  return static_cast<int>(::syscall(SYS_renameat2, from_folder, from, folder, to, flags));
}
HPSWEEP_HOOK(int, link, const char* from, const char* to) {
  return next_link()(from, *Named(AT_FDCWD, to, Access::arrive));
}
HPSWEEP_HOOK(int, linkat, int from_folder, const char* from, int folder, const char* to,
             int flags) {
  return next_linkat()(from_folder, from, folder, *Named(folder, to, Access::arrive), flags);
}
HPSWEEP_HOOK(int, symlink, const char* target, const char* path) {
  return next_symlink()(target, *Named(AT_FDCWD, path, Access::arrive));
}
HPSWEEP_HOOK(int, symlinkat, const char* target, int folder, const char* path) {
  return next_symlinkat()(target, folder, *Named(folder, path, Access::arrive));
}
HPSWEEP_HOOK(int, unlink, const char* path) {
  return next_unlink()(*Named(AT_FDCWD, path, Access::remove));
}
HPSWEEP_HOOK(int, remove, const char* path) {
  return next_remove()(*Named(AT_FDCWD, path, Access::remove));
}
HPSWEEP_HOOK(int, unlinkat, int folder, const char* path, int flags) {
  return next_unlinkat()(folder, *Named(folder, path, Access::remove), flags);
}

HPSWEEP_HOOK(int, closedir, DIR* own) {
  if (Listing* listing = own != nullptr ? find_listing(own) : nullptr) {
    if (listing->twin != nullptr) next_closedir()(listing->twin);
    listing->own = nullptr;
  }
  return next_closedir()(own);
}
HPSWEEP_HOOK(DIR*, opendir, const char* path) {
  const Routed routed(AT_FDCWD, path, Look::status);
  DIR* own = next_opendir()(*routed);
  const int errno_before = errno;
  Path twin;
  if (Listing* listing = own != nullptr && find_twin(*routed, twin) ? add_listing(own) : nullptr) {
    listing->twin = next_opendir()(twin.c_str());
    std::copy_n(*routed, Text(*routed).size() + 1, listing->folder.data());
  }
  errno = errno_before;
  return own;
}
HPSWEEP_HOOK(dirent*, readdir, DIR* own) { return next_entry(own, next_readdir()); }
HPSWEEP_HOOK(dirent64*, readdir64, DIR* own) { return next_entry(own, next_readdir64()); }

}  // namespace hpsweep::tracing

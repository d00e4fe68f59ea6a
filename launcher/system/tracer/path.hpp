#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string_view>

// Paths and files for the tracer, which may run between vfork and exec and so never allocates. It
// asks the kernel directly, since the C library's functions would lead back into the tracer.
namespace hpsweep::tracing {

using Text = std::string_view;

// Takes the first field off the text.
inline Text take_field(Text& text, char end) {
  Text field = text;  // Not by substr, which may throw.
  field.remove_suffix(text.size() - std::min(text.find(end), text.size()));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

inline Text last_part(Text path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

// The rest of the path, if it is that folder or lies in it.
inline std::optional<Text> below(Text path, Text folder) {
  if (folder.empty() || !path.starts_with(folder)) return std::nullopt;
  path.remove_prefix(folder.size());
  if (path.starts_with('/')) return Text(path.data() + 1, path.size() - 1);
  return path.empty() || folder == "/" ? std::optional(path) : std::nullopt;
}

class Path {
 public:
  Path() { bytes_[0] = '\0'; }
  Path(std::initializer_list<Text> parts) { assign(parts); }

  // A path that is too long becomes empty, and so names no file.
  void assign(std::initializer_list<Text> parts) {
    size_ = 0;
    for (const Text part : parts) {
      if (size_ + part.size() >= bytes_.size()) return cut(0);
      std::copy_n(part.data(), part.size(), bytes_.data() + size_);
      size_ += part.size();
    }
    cut(size_);
  }

  // Where `path` leads from the open folder, or from AT_FDCWD.
  void locate(int folder, Text path) {
    cut(0);
    if (!path.starts_with('/') && !start_at(folder)) return;
    follow(path);
  }

  // Goes on from this absolute path, and takes . and .. as they are written.
  void follow(Text path) {
    if (size_ == 1) cut(0);
    while (!path.empty()) {
      const Text part = take_field(path, '/');
      if (part == "..") {
        leave_folder();
      } else if (!part.empty() && part != ".") {
        if (size_ + part.size() + 1 >= bytes_.size()) return cut(0);
        bytes_[size_] = '/';
        std::copy_n(part.data(), part.size(), bytes_.data() + size_ + 1);
        cut(size_ + 1 + part.size());
      }
    }
    if (size_ == 0) assign({"/"});
  }

  void leave_folder() { cut(size_ - std::min(size_, last_part(text()).size() + 1)); }

  [[nodiscard]] Text text() const { return {bytes_.data(), size_}; }
  [[nodiscard]] const char* c_str() const { return bytes_.data(); }

 private:
  void cut(std::size_t size) { bytes_[size_ = size] = '\0'; }

  bool start_at(int folder) {
    if (folder == AT_FDCWD) {
      const auto size = ::syscall(SYS_getcwd, bytes_.data(), bytes_.size());
      cut(size > 0 ? size - 1 : 0);
    } else if (folder >= 0) {
      std::array<char, 32> link{"/proc/self/fd/"};
      char* end = link.data() + std::strlen(link.data());
      for (int rest = folder; rest >= 10; rest /= 10) ++end;
      for (int rest = folder; *end != '/'; rest /= 10) *end-- = static_cast<char>('0' + rest % 10);
      const auto size =
          ::syscall(SYS_readlinkat, AT_FDCWD, link.data(), bytes_.data(), bytes_.size() - 1);
      cut(size > 0 ? size : 0);
    }
    return text().starts_with('/');
  }

  std::array<char, PATH_MAX> bytes_;
  std::size_t size_ = 0;
};

inline std::optional<struct stat> status_of(const Path& path, int flags = 0) {
  struct stat status{};
  if (::syscall(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, flags) != 0) return std::nullopt;
  return status;
}

inline bool is_folder(const Path& path) {
  const auto status = status_of(path);
  return status && S_ISDIR(status->st_mode);
}

inline void make_folder(const Path& path) { ::syscall(SYS_mkdirat, AT_FDCWD, path.c_str(), 0777); }

// The folder, and those above it.
inline void make_folders(Text folder) {
  Path next;
  while (!folder.empty()) {
    next.follow(take_field(folder, '/'));
    if (!status_of(next)) make_folder(next);
  }
}

class RawFile {
 public:
  RawFile(const Path& path, int flags, mode_t mode = 0666)
      : descriptor_(::syscall(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CLOEXEC, mode)) {}
  RawFile(const RawFile&) = delete;
  RawFile& operator=(const RawFile&) = delete;
  ~RawFile() {
    if (is_open()) ::syscall(SYS_close, descriptor_);
  }

  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  // Empty at the end of the file.
  template <std::size_t Size>
  Text read(std::array<char, Size>& block) const {
    const auto size = ::syscall(SYS_read, descriptor_, block.data(), Size);
    return {block.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
  }
  void write(Text bytes) const { ::syscall(SYS_write, descriptor_, bytes.data(), bytes.size()); }
  // Returns whether it has copied all.
  [[nodiscard]] bool copy_from(const RawFile& source) const {
    while (true) {
      const auto size = ::syscall(SYS_sendfile, descriptor_, source.descriptor_, nullptr, 1 << 30);
      if (size <= 0) return size == 0;
    }
  }

 private:
  decltype(::syscall(0)) descriptor_;
};

}  // namespace hpsweep::tracing

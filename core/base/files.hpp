#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace hpsweep {

namespace fs = std::filesystem;

// Throws StorageFault or Error for the errno `code`, which arose when trying to `action` the path.
[[noreturn]] void fail_on_file(std::string_view action, const fs::path& path, int code);

// Calls `attempt` again, a few times over some seconds, for as long as it throws StorageFault.
// An error of std::filesystem is taken as fail_on_file takes it.
void with_retries(const std::function<void()>& attempt);

// An open descriptor, closed across exec. Every failure throws, naming the path.
class File {
 public:
  File(fs::path path, int flags);
  // Nothing, with errno set, if it cannot be opened.
  static std::optional<File> try_open(fs::path path, int flags);
  // Takes over a descriptor that was made elsewhere.
  File(int descriptor, fs::path path) : path_(std::move(path)), descriptor_(descriptor) {}
  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  // At the offset, if there is one. Such a write can be repeated after a failure.
  void write(std::string_view bytes, std::optional<std::uint64_t> offset = std::nullopt) const;
  // NFS reports a failed write only here. The destructor ignores that.
  void close();
  // Shorter than `limit` only at the end of the file.
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t limit) const;
  [[nodiscard]] std::uint64_t size() const;
  void truncate(std::uint64_t size) const;
  void sync() const;
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  int descriptor_;
};

// At most `limit` bytes, or nothing if the file cannot be read. Suits /proc and pipes too.
std::optional<std::string> read_file(const fs::path& path, std::size_t limit = 1 << 20);

void make_directories(const fs::path& path);
void sync_directory(const fs::path& path);

constexpr std::string_view temporary_suffix = ".hpsweep-tmp";

// A file that appears under its name whole or not at all. Write to temporary(), then commit.
class PendingFile {
 public:
  explicit PendingFile(fs::path target);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  [[nodiscard]] const fs::path& temporary() const { return temporary_; }
  // Opens the temporary file, empty. Its errors name the target.
  [[nodiscard]] const File& create();
  // Survives a crash of the program; commit_durably(), after create(), also survives a loss of
  // power.
  void commit();
  void commit_durably();

  // Whether a file of this name is the temporary one of some process.
  static bool is_temporary(const fs::path& path);

 private:
  fs::path target_, temporary_;
  std::optional<File> file_;
};

// Atomic and durable.
void replace_file(const fs::path& path, std::string_view bytes);

std::uint32_t crc32_of(std::string_view bytes, std::uint32_t so_far = 0);

std::string host_name();

}  // namespace hpsweep

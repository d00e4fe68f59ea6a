#include "core/base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>

#include <algorithm>
#include "core/base/backoff.hpp"
#include "core/base/error.hpp"

namespace hpsweep {
namespace {

constexpr std::array retry_pauses{0.1, 0.5, 2.0};

template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// Not for a write or a sync, whose error may tell of earlier bytes that are lost.
template <class Call>
auto patiently(Call call) {
  auto result = uninterrupted(call);
  for (const double pause : retry_pauses) {
    if (result >= 0 || errno != EIO) break;
    sleep_seconds(pause);
    result = uninterrupted(call);
  }
  return result;
}

int open_descriptor(const fs::path& path, int flags) {
  return patiently([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); });
}

}  // namespace

void fail_on_file(std::string_view action, const fs::path& path, int code) {
  const std::string cause =
      fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(code));
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
    throw OutOfSpace(cause + "; free some space or quota, then run the same command again");
  }
  constexpr std::array faults{EIO, EROFS, ESTALE, ETIMEDOUT, ENOTCONN, ESHUTDOWN};
  if (std::ranges::count(faults, code) > 0 || (code == EACCES && action == "write"))
    throw StorageFault(cause + "; once the file system works, run the same command again");
  throw Error(cause);
}

void with_retries(const std::function<void()>& attempt) {
  const auto attempt_once = [&] {
    try {
      attempt();
    } catch (const fs::filesystem_error& error) {
      fail_on_file("change", error.path2().empty() ? error.path1() : error.path2(),
                   error.code().value());
    }
  };
  for (const double pause : retry_pauses) {
    try {
      return attempt_once();
    } catch (const StorageFault&) {
      sleep_seconds(pause);
    }
  }
  attempt_once();
}

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open_descriptor(path_, flags)) {
  if (descriptor_ < 0) fail_on_file("open", path_, errno);
}

std::optional<File> File::try_open(fs::path path, int flags) {
  const int descriptor = open_descriptor(path, flags);
  if (descriptor < 0) return std::nullopt;
  return File(descriptor, std::move(path));
}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR)
    fail_on_file("write", path_, errno);
}

void File::write(std::string_view bytes, std::optional<std::uint64_t> offset) const {
  while (!bytes.empty()) {
    const auto done = uninterrupted([&] {
      return offset ? ::pwrite(descriptor_, bytes.data(), bytes.size(), *offset)
                    : ::write(descriptor_, bytes.data(), bytes.size());
    });
    if (done < 0) fail_on_file("write", path_, errno);
    bytes.remove_prefix(done);
    if (offset) *offset += done;
  }
}

std::string File::read(std::uint64_t offset, std::size_t limit) const {
  std::string bytes(limit, '\0');
  std::size_t filled = 0;
  while (filled < limit) {
    const auto done = patiently(
        [&] { return ::pread(descriptor_, &bytes[filled], limit - filled, offset + filled); });
    if (done < 0) fail_on_file("read", path_, errno);
    if (done == 0) break;
    filled += done;
  }
  bytes.resize(filled);
  return bytes;
}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail_on_file("examine", path_, errno);
  return status.st_size;
}

void File::truncate(std::uint64_t size) const {
  if (::ftruncate(descriptor_, size) != 0) fail_on_file("shorten", path_, errno);
}

void File::sync() const {
  // Some file systems cannot sync a directory, and say so with EINVAL.
  if (uninterrupted([&] { return ::fsync(descriptor_); }) != 0 && errno != EINVAL) {
    fail_on_file("write", path_, errno);
  }
}

std::optional<std::string> read_file(const fs::path& path, std::size_t limit) {
  const auto file = File::try_open(path, O_RDONLY);
  if (!file) return std::nullopt;
  std::string bytes;
  std::array<char, 16384> block;
  while (bytes.size() < limit) {
    const std::size_t wanted = std::min(block.size(), limit - bytes.size());
    const auto done =
        uninterrupted([&] { return ::read(file->descriptor(), block.data(), wanted); });
    if (done < 0) return std::nullopt;
    if (done == 0) break;
    bytes.append(block.data(), done);
  }
  return bytes;
}

void make_directories(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_on_file("create", path, error.value());
}

void sync_directory(const fs::path& path) { File(path, O_RDONLY | O_DIRECTORY).sync(); }

PendingFile::PendingFile(fs::path target)
    : target_(std::move(target)),
      temporary_(target_.parent_path() / fmt::format(".{}.{}-{}{}", target_.filename().string(),
                                                     host_name(), ::getpid(), temporary_suffix)) {}

PendingFile::~PendingFile() {
  file_.reset();  // NFS would only rename a file that is open.
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

const File& PendingFile::create() {
  const int descriptor = open_descriptor(temporary_, O_WRONLY | O_CREAT | O_TRUNC);
  if (descriptor < 0) fail_on_file("write", target_, errno);
  return file_.emplace(descriptor, target_);
}

void PendingFile::commit() {
  if (file_) file_->close();
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) fail_on_file("write", target_, errno);
  temporary_.clear();
}

void PendingFile::commit_durably() {
  file_.value().sync();
  commit();
  sync_directory(target_.has_parent_path() ? target_.parent_path() : ".");
}

bool PendingFile::is_temporary(const fs::path& path) {
  return path.native().ends_with(temporary_suffix);
}

void replace_file(const fs::path& path, std::string_view bytes) {
  with_retries([&] {
    PendingFile pending(path);
    pending.create().write(bytes);
    pending.commit_durably();
  });
}

std::uint32_t crc32_of(std::string_view bytes, std::uint32_t so_far) {
  if (bytes.empty()) return so_far;
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace hpsweep

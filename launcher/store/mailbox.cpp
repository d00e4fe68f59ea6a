#include "launcher/store/mailbox.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "sweep/history/journal.hpp"

namespace hpsweep {
namespace {

constexpr std::uint64_t part_bytes = 1 << 20;
constexpr std::string_view next_part = "next";

fs::path part_path(const fs::path& stem, int part) {
  return fmt::format("{}.{}", stem.string(), part);
}

// Nothing if it has been deleted.
std::optional<File> open_part(const fs::path& path, int flags) {
  auto file = File::try_open(path, flags);
  if (!file && errno != ENOENT && errno != ESTALE) fail_on_file("open", path, errno);
  return file;
}

}  // namespace

bool MailboxWriter::write(const std::vector<std::string>& lines) {
  std::string bytes;
  for (const std::string& line : lines) append_checksummed(bytes, line);
  const bool moves_on = offset_ + bytes.size() > part_bytes;
  if (moves_on) append_checksummed(bytes, next_part);
  bool exists = false;
  with_retries([&] {
    auto file = open_part(part_path(stem_, part_), O_WRONLY);
    exists = file.has_value();
    if (!file) return;
    if (moves_on) File(part_path(stem_, part_ + 1), O_WRONLY | O_CREAT).close();
    file->write(bytes, offset_);
    file->close();
  });
  offset_ = moves_on ? 0 : offset_ + bytes.size();
  part_ += moves_on ? 1 : 0;
  return exists;
}

std::optional<std::vector<std::string>> MailboxReader::read() {
  std::optional<File> file;
  std::string bytes;
  with_retries([&] {
    file = open_part(part_path(stem_, part_), O_RDONLY);
    if (file) bytes = file->read(offset_, std::max(file->size(), offset_) - offset_);
  });
  if (!file) return std::nullopt;
  std::vector<std::string> lines;
  std::string_view rest = bytes;
  for (auto end = rest.find('\n'); end != rest.npos; end = rest.find('\n')) {
    const auto body = checked_body(rest.substr(0, end));
    if (!body) break;  // NFS can show a file's new length before its bytes.
    if (*body == next_part) {
      ::unlink(file->path().c_str());
      ++part_;
      offset_ = 0;
      break;
    }
    lines.emplace_back(*body);
    offset_ += end + 1;
    rest.remove_prefix(end + 1);
  }
  return lines;
}

std::string Connection::name() const {
  return fmt::format("{}-{}-{}-{}", term, job, number, returns ? "back" : "new");
}

fs::path Connection::to_leader(const fs::path& directory) const {
  return directory / layout::jobs / (name() + ".to-leader");
}

fs::path Connection::to_job(const fs::path& directory) const {
  return directory / layout::jobs / (name() + ".to-job");
}

// Only jobs/ is made, since a sweep's directory that has been moved must not come back empty.
void Connection::create(const fs::path& directory) const {
  const fs::path folder = directory / layout::jobs;
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) fail_on_file("create", folder, errno);
  for (const fs::path& stem : {to_job(directory), to_leader(directory)})
    const File file(part_path(stem, 0), O_WRONLY | O_CREAT);
}

void Connection::remove(const fs::path& directory) const {
  for (const fs::path& path : list_directory(directory / layout::jobs)) {
    if (path.filename().string().starts_with(name() + ".")) ::unlink(path.c_str());
  }
}

std::vector<Connection> list_connections(const fs::path& directory) {
  std::vector<Connection> connections;
  for (const fs::path& path : list_directory(directory / layout::jobs)) {
    const std::string file = path.filename();
    const auto words = split(std::string_view(file).substr(0, file.find('.')), '-');
    const auto number = words.size() == 4 ? parse_number<int>(words[2]) : std::nullopt;
    if (!number) continue;
    Connection found{std::string(words[0]), std::string(words[1]), *number, words[3] == "back"};
    if (connections.empty() || connections.back().name() != found.name())
      connections.push_back(std::move(found));
  }
  return connections;
}

}  // namespace hpsweep

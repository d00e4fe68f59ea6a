#pragma once

#include <vector>

#include "core/base/files.hpp"

// The files in jobs/ by which a job and the leader talk. Each has one writer, which only appends,
// and is opened anew for each use: that is all that NFS promises to keep coherent.
namespace hpsweep {

// One direction: checksummed lines, in a row of files of which the reader deletes each that it has
// read. A file is created before anyone is told of it, so no node caches that it is missing.
class MailboxWriter {
 public:
  explicit MailboxWriter(fs::path stem) : stem_(std::move(stem)) {}

  // Returns false if the file has been deleted.
  bool write(const std::vector<std::string>& lines);

 private:
  fs::path stem_;
  int part_ = 0;
};

class MailboxReader {
 public:
  explicit MailboxReader(fs::path stem) : stem_(std::move(stem)) {}

  // The whole lines that are new. Nothing if the file has been deleted.
  std::optional<std::vector<std::string>> read();

 private:
  fs::path stem_;
  int part_ = 0;
  std::uint64_t offset_ = 0;
};

// The two mailboxes between one job and one leader.
struct Connection {
  std::string term, job;
  int number = 0;        // A job that the leader has given up connects again.
  bool returns = false;  // The job has been part of the sweep before.

  [[nodiscard]] std::string name() const;
  [[nodiscard]] fs::path to_leader(const fs::path& directory) const;
  [[nodiscard]] fs::path to_job(const fs::path& directory) const;

  void create(const fs::path& directory) const;
  void remove(const fs::path& directory) const;
};

// Those that have a file in the directory's jobs/.
std::vector<Connection> list_connections(const fs::path& directory);

}  // namespace hpsweep

#pragma once

#include <vector>

#include "core/base/files.hpp"

// The files in jobs/ by which a job and the leader talk. Each has one writer, which only appends,
// and is opened anew for each use: that is all that NFS promises to keep coherent.
namespace hpsweep {

// A mailbox carries checksummed lines in one direction, through a series of numbered files. The
// reader deletes each file that it has finished. The writer creates the next file before it tells
// the reader to go there, so no node caches that the file is missing.
class MailboxWriter {
 public:
  explicit MailboxWriter(fs::path stem) : stem_(std::move(stem)) {}

  // Returns false if the file has been deleted.
  bool write(const std::vector<std::string>& lines);

 private:
  fs::path stem_;
  int part_ = 0;
  std::uint64_t offset_ = 0;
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
  int number = 0;        // It rises each time the job connects again.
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

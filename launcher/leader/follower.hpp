#pragma once

#include "launcher/leader/job_context.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/store/mailbox.hpp"

namespace hpsweep {

// Rank 0's loop while another job leads. It carries messages between its ranks and the leader's
// files, and watches the lock.
class Follower {
 public:
  explicit Follower(JobContext& job);
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  ~Follower();

  // Until the job is to leave, or has taken the lock.
  std::variant<Closing, std::unique_ptr<DirectoryLock>> run();

 private:
  struct Leader {
    Connection connection;
    MailboxWriter writer;
    MailboxReader reader;
    std::string description;
  };

  void take_messages(double longest_wait);
  void pass_on(event::Message event);
  void note_end_of_run(int rank, const RunEnded& ended);
  void connect(const std::string& term);
  void send_batch();
  void read_orders();

  JobContext& job_;
  const fs::path& directory_;
  LockWatch watch_;
  std::optional<Leader> leader_;
  bool is_cut_off_ = false;  // The leader has deleted the files.
  int connections_ = 0;
  double look_at_ = 0;  // In steady seconds.
  double read_at_ = 0;
  std::optional<Closing> closing_;
};

}  // namespace hpsweep

#pragma once

#include <functional>
#include <set>

#include "launcher/store/mailbox.hpp"
#include "sweep/control/events.hpp"

namespace hpsweep {

// The leader's end of the other jobs' messages, through files.
class JobMailboxes {
 public:
  JobMailboxes(fs::path directory, std::string term)
      : directory_(std::move(directory)), term_(std::move(term)) {}

  // Looks for new jobs, and reads the files that are due. It passes each event to `handle`, and
  // then asks how long that job's file may go unread.
  void poll(double now, const std::function<void(const Event&)>& handle,
            const std::function<double(const std::string&)>& read_interval);
  // When poll() next has work, on the clock of Transport::now().
  [[nodiscard]] double due_at() const { return due_at_; }

  // Keeps the orders until the journal has been synced.
  void queue(const Effects& effects, double now);
  [[nodiscard]] bool has_orders() const { return !orders_.empty(); }
  // Returns a function that writes the queued orders. The journal's sync thread calls it.
  std::function<void()> take_delivery();

  // Deletes the files of jobs that never came back after a change of leader.
  void remove_earlier_terms() const;
  [[nodiscard]] bool has_had_jobs() const { return has_had_jobs_; }

 private:
  struct Job {
    Connection connection;
    MailboxReader reader;
    std::shared_ptr<MailboxWriter> writer;
    double due_at = 0;
    int empty_reads = 0;
    bool has_offered = false;
  };

  void look_for_jobs();

  fs::path directory_;
  std::string term_;
  std::map<std::string, Job> jobs_;
  std::set<std::string> known_;  // Connections, by name, for as long as they have files.
  std::map<std::shared_ptr<MailboxWriter>, std::vector<std::string>> orders_;
  double due_at_ = 0, look_at_ = 0;
  bool has_had_jobs_ = false;
};

}  // namespace hpsweep

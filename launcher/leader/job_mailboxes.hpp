#pragma once

#include <functional>
#include <set>

#include <mutex>
#include "launcher/store/mailbox.hpp"
#include "launcher/system/background.hpp"
#include "launcher/system/disk_timer.hpp"
#include "sweep/control/events.hpp"

namespace hpsweep {

// The leader's end of the other jobs' messages, through files. It reads and writes them in the
// background, several jobs' at once.
class JobMailboxes {
 public:
  JobMailboxes(fs::path directory, std::string term, std::shared_ptr<DiskTimer> timer)
      : directory_(std::move(directory)), term_(std::move(term)), timer_(std::move(timer)) {}

  // Looks for new jobs, and starts the reads that are due. It passes each event to `handle`, and
  // then asks how long that job's file may go unread.
  void poll(double now, const std::function<void(const Event&)>& handle,
            const std::function<double(const std::string&)>& read_interval);
  // When poll() next has work, on the clock of Transport::now().
  [[nodiscard]] double due_at() const { return due_at_; }

  // Keeps the orders until the journal has been synced.
  void queue(const Effects& effects, double now);
  [[nodiscard]] bool has_orders() const { return !orders_.empty(); }
  // Returns a function that sends the queued orders. The journal's sync thread calls it.
  std::function<void()> take_delivery();

  // Deletes the files of jobs that never came back after a change of leader.
  void remove_earlier_terms();
  [[nodiscard]] bool has_had_jobs() const { return has_had_jobs_; }
  // Idle when all that was asked for is written or deleted.
  BackgroundQueue& writers() { return *writers_; }

 private:
  // The orders for one job. Those that gather during a write go out together in the next.
  class Outlet {
   public:
    explicit Outlet(fs::path stem) : writer_(std::move(stem)) {}
    // Returns true if the caller has to have write_all() called.
    bool add(const std::vector<std::string>& lines);
    void write_all(DiskTimer& timer);

   private:
    std::vector<std::string> take();

    MailboxWriter writer_;
    std::mutex mutex_;
    std::vector<std::string> lines_;
    bool is_writing_ = false;
  };

  struct Job {
    Connection connection;
    std::shared_ptr<MailboxReader> reader;
    std::shared_ptr<Outlet> outlet;
    std::future<std::vector<std::string>> read;
    double due_at = 0;
    int empty_reads = 0;
    bool has_offered = false;
  };
  static constexpr int most_threads = 32;

  void take_connections(const std::vector<Connection>& connections);
  void take_lines(const std::string& name, const std::function<void(const Event&)>& handle);

  fs::path directory_;
  std::string term_;
  std::shared_ptr<DiskTimer> timer_;
  BackgroundQueue readers_{most_threads};
  std::shared_ptr<BackgroundQueue> writers_ = std::make_shared<BackgroundQueue>(most_threads);
  std::future<std::vector<Connection>> look_;
  std::map<std::string, Job> jobs_;
  std::set<std::string> known_;  // Connections, by name, for as long as they have files.
  std::map<std::shared_ptr<Outlet>, std::vector<std::string>> orders_;
  double due_at_ = 0, look_at_ = 0;
  bool has_had_jobs_ = false;
};

}  // namespace hpsweep

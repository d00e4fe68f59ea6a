#pragma once

#include "launcher/leader/job_context.hpp"
#include "launcher/leader/job_mailboxes.hpp"
#include "launcher/leader/requests.hpp"
#include "launcher/leader/search_service.hpp"
#include "launcher/store/directory.hpp"
#include "sweep/control/coordinator.hpp"

namespace hpsweep {

// Rank 0's loop while its job holds the lock. It is the event loop around the coordinator: it turns
// what happens into events, and carries out their effects.
class Leader {
 public:
  // Replays the journal, and journals that this job leads. Throws if it may not.
  Leader(JobContext& job, std::unique_ptr<DirectoryLock> lock);
  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;
  ~Leader();

  // Until this job is to leave.
  Closing run();
  [[nodiscard]] bool has_lost_lock() const { return directory_ && directory_->lost(); }
  [[nodiscard]] bool has_had_followers() const { return takes_over_ || mailboxes_.has_had_jobs(); }

  // For the time after run().
  void write_results();
  // Takes the ranks' late messages, and keeps the lock.
  void wait_a_moment();
  void release_lock();
  [[nodiscard]] const Study& study() const { return study_; }

 private:
  void handle(const Event& event);
  void commit();
  void take_messages();
  void take(event::Message event);
  void poll_jobs();
  void tick();

  JobContext& job_;
  Study study_;
  std::optional<SweepDirectory> directory_;
  Coordinator coordinator_{study_};
  JobMailboxes mailboxes_;
  std::optional<Requests> requests_;
  std::optional<SearchService> search_;
  std::vector<Orders> unsent_;  // For this job's ranks, until the journal has been written.
  std::optional<Closing> closing_;
  bool takes_over_ = false, journal_is_whole_ = true, has_removed_earlier_terms_ = false;
  double began_ = 0, ticked_at_ = 0, published_at_ = 0, delivered_at_ = 0;
  double write_seconds_ = 0;  // Of the latest write to the journal.
};

}  // namespace hpsweep

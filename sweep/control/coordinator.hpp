#pragma once

#include <map>
#include <string>

#include "sweep/control/advice.hpp"
#include "sweep/control/departures.hpp"
#include "sweep/control/dispatcher.hpp"
#include "sweep/control/events.hpp"
#include "sweep/control/membership.hpp"
#include "sweep/control/outbox.hpp"
#include "sweep/control/pace.hpp"
#include "sweep/control/runs.hpp"
#include "sweep/control/trial_ends.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Runs a sweep for as long as this job leads it, with no MPI, clock, file or thread: events go in,
// and effects come out. It routes each event to the part that decides it. Then it has the free
// slots filled, and the jobs without work sent away.
class Coordinator {
 public:
  // The study has replayed the journal.
  explicit Coordinator(Study& study) : study_(study) {}
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;

  // After the effects with `exit`, it only has late checkpoints deleted.
  Effects handle(const Event& event, Time now);

  // When each running trial last showed a sign of life, in Unix seconds.
  [[nodiscard]] std::map<TrialId, double> heartbeats() const;
  // How long that job's file may go unread. It is short only while a rank may soon wait for an
  // answer.
  [[nodiscard]] double read_interval(const std::string& job) const;

 private:
  [[nodiscard]] bool is_closed() const;

  void on(const event::Launch& launch);
  void on(const event::SlotsOffered& event);
  void on(const event::Message& event);
  void on(const event::Relayed& event);
  void on(const event::Crashed& event);
  void on(const event::Tick& tick);
  void on(const event::StopRequested& request);
  void on(const event::AddRequested& request) { study_.changes().add(request.added); }
  void on(const event::Fatal& fatal);

  void take(JobState& job, const Batch& batch);
  void take(JobState& job, int rank, const ToCoordinator& message);
  // Messages that concern only a running trial. Runs::take has those that concern its run.
  void on(TrialId trial, const Amend& message);
  void on(TrialId trial, const Result& message);
  void on(TrialId trial, const Note& message);
  void on(TrialId trial, const Curtail& message);
  void on(TrialId /*trial*/, const StoreAttribute& message) { study_.note(message.attribute); }
  void on(TrialId /*trial*/, const Ask& message) { study_.changes().asked(message.asked); }
  void on(TrialId trial, const EarlyMetrics& message);
  // Messages that count whether or not the rank has a run.
  void on(JobState& job, int rank, const SlotReleased& message);
  static void on(JobState& job, int rank, const RankReturned& /*message*/) {
    job.slots().rank_returned(rank);
  }
  void on(JobState& job, int rank, const RankBroken& message);
  void on(JobState& job, int rank, const Heartbeat& message) const;
  void on(JobState& job, int rank, const GpuSampled& message);
  void on(JobState& job, int rank, const Signalled& message);
  void on(JobState& /*job*/, int /*rank*/, const Suggested& message) { dispatcher_.take(message); }
  void on(JobState& job, int rank, const SearchFailed& message);
  void on(JobState& job, int rank, const Halt& message);
  void on(JobState& job, int rank, const Warning& message);
  void on(JobState& job, int rank, const DiskIsSlow& message);
  void on(JobState& /*job*/, int /*rank*/, const HeldForCopies& /*message*/) {}  // For the Relay.
  void on(JobState& /*job*/, int /*rank*/, const Output& /*message*/) {}
  void on(JobState& /*job*/, int /*rank*/, const ShutdownAck& /*message*/) {}

  // Each part uses only those above it.
  Study& study_;
  Outbox outbox_;
  Pace pace_;
  Advice advice_{study_, outbox_};
  TrialEnds ends_{study_, advice_, outbox_};
  Runs runs_{study_, ends_, pace_, outbox_};
  Membership membership_{study_, runs_, outbox_};
  Dispatcher dispatcher_{study_, membership_, runs_, pace_, outbox_};
  Departures departures_{study_, membership_, dispatcher_, runs_, advice_, outbox_};

  Time now_;  // Of the latest event.
  bool launch_failed_ = false;
};

}  // namespace hpsweep

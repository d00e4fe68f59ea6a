#include "sweep/control/relay.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/base/duration.hpp"

namespace hpsweep {
namespace {

// Whatever the number of slots, a job writes and reads no more often than the first, and no less
// often than the second.
constexpr double shortest_interval = 0.02, longest_interval = 1;

}  // namespace

Relay::Relay(Offer job, std::optional<double> deadline, Time now)
    : job_(std::move(job)),
      slot_of_rank_(job_.ranks.size(), -1),
      idle_since_(job_.ranks.size()),
      heard_at_(job_.ranks.size(), now.awake),
      runs_(job_.slots.size()),
      began_(now.wall),
      deadline_(deadline) {
  job_.job = job_.job_with_sizes();
  if (!deadline) return;
  job_.seconds_given = *deadline - now.wall;
  // A little later than a leader would send it away.
  leave_by_ = *deadline - Deadline(deadline, now.wall).exit_seconds() / 2;
}

Relay::SlotRun* Relay::run_of(int rank, RunId run_id) {
  return trial_of(rank, run_id) ? &*runs_[slot_of_rank_[rank]] : nullptr;
}

std::optional<TrialId> Relay::trial_of(int rank, RunId run_id) const {
  const int slot = slot_of_rank_.at(rank);
  if (slot < 0 || !runs_[slot] || runs_[slot]->held.id != run_id) return std::nullopt;
  return runs_[slot]->held.trial;
}

void Relay::end(SlotRun* run, Time now) {
  if (!run || std::exchange(run->has_ended, true)) return;
  for (const int rank : job_.slots[run->slot]) idle_since_[rank] = now.wall;
  usage_.busy += run->load * (now.wall - run->began_wall);
  load_ -= run->load;
}

void Relay::start(const StartRun& start, Time now) {
  for (const int rank : job_.slots.at(start.slot)) {
    const int before = std::exchange(slot_of_rank_[rank], start.slot);
    if (before < 0 || !runs_[before]) continue;
    end(&*runs_[before], now);
    runs_[before].reset();
  }
  const Assignment& given = start.assignment;
  runs_[start.slot] = {.held = {.id = start.run_id,
                                .trial = given.trial,
                                .run = given.run,
                                .resumed_from = given.resume_from,
                                .gpu_share = given.gpu_share},
                       .slot = start.slot,
                       .began = now.awake,
                       .began_wall = now.wall,
                       .saved_at = now.awake,
                       .load = given.load};
  load_ += given.load;
}

void Relay::track(int rank, const ToCoordinator& message, Time now) {
  heard_at_.at(rank) = now.awake;
  if (const auto* report = std::get_if<Report>(&message)) {
    SlotRun* run = run_of(rank, report->run_id);
    usage_.verdicts += (run ? run->load : 1) * report->waited_seconds;
    if (run && report->checkpoint) run->saved_at = now.awake;
  } else if (const auto* saved = std::get_if<CheckpointSaved>(&message)) {
    SlotRun* run = run_of(rank, saved->run_id);
    usage_.checkpoints += (run ? run->load : 1) * saved->blocking_seconds;
    if (run) run->saved_at = now.awake;
  } else if (const auto* held = std::get_if<HeldForCopies>(&message)) {
    const SlotRun* run = run_of(rank, held->run_id);
    usage_.checkpoints += (run ? run->load : 1) * held->seconds;
  } else if (const auto* ended = std::get_if<RunEnded>(&message)) {
    end(run_of(rank, ended->run_id), now);
  } else if (const auto* released = std::get_if<SlotReleased>(&message)) {
    SlotRun* run = run_of(rank, released->run_id);
    usage_.verdicts += (run ? run->load : 1) * released->waited_seconds;
    if (run) run->held.released = true;
  } else if (std::holds_alternative<RankReturned>(message)) {
    for (auto& [slot, absent] : job_.left_slots) std::erase(absent, rank);
  } else if (std::holds_alternative<RankBroken>(message) ||
             std::holds_alternative<DiskIsSlow>(message)) {
    for_every_leader_.emplace_back(rank, message);
  } else if (const auto* signal = std::get_if<Signalled>(&message)) {
    for_every_leader_.emplace_back(rank, message);
    if (!signalled_) signalled_ = closing_for(*signal);
    cut_off_ = std::min(cut_off_, now.wall + seconds_to_cut_off(*signal).value_or(INFINITY));
    leave_by_ = std::min(leave_by_, cut_off_ + 3);
  }
}

void Relay::count_as_journalled(int rank, const ToCoordinator& message) {
  const auto* report = std::get_if<Report>(&message);
  const auto* saved = std::get_if<CheckpointSaved>(&message);
  SlotRun* run = report  ? run_of(rank, report->run_id)
                 : saved ? run_of(rank, saved->run_id)
                         : nullptr;
  if (!run) return;
  if (saved || report->checkpoint) ++run->held.saves;
}

void Relay::note(int rank, const ToCoordinator& message, Time now) {
  track(rank, message, now);
  count_as_journalled(rank, message);
}

void Relay::send(int rank, ToCoordinator message, Time now) {
  if (auto* ended = std::get_if<RunEnded>(&message)) {
    if (const SlotRun* run = run_of(rank, ended->run_id)) ended->seconds = now.awake - run->began;
  }
  track(rank, message, now);
  if (auto* heartbeat = std::get_if<Heartbeat>(&message)) {
    heartbeats_[rank] = std::move(*heartbeat);
  } else if (std::holds_alternative<GpuSampled>(message)) {
    samples_.emplace_back(rank, std::move(message));
  } else {
    unacknowledged_.push_back({last_batch_ + 1, rank, std::move(message)});
    ++unsent_;
  }
}

void Relay::receive(const Orders& orders, Time now) {
  exchanged_at_ = now.awake;
  if (orders.acknowledged > acknowledged_) {
    acknowledged_ = orders.acknowledged;
    waiting_since_ = now.awake;
    job_.returns = true;
    job_.fresh = job_.retry_failed = false;
  }
  // A leader that refuses the offer does not say what earlier leaders have journalled.
  was_sent_away_ = orders.exit && acknowledged_ >= offered_batch_;
  for (; !unacknowledged_.empty() && unacknowledged_.front().batch <= acknowledged_;
       unacknowledged_.pop_front())
    count_as_journalled(unacknowledged_.front().rank, unacknowledged_.front().message);
  for (const auto& [rank, message] : orders.to_monitors) {
    if (const auto* cancel = std::get_if<CancelRun>(&message))
      end(run_of(rank, cancel->run_id), now);
    if (const auto* leave = std::get_if<LeaveSlot>(&message))
      job_.left_slots[leave->slot].push_back(rank);
  }
  for (const auto& [rank, message] : orders.to_workers) {
    if (const auto* order = std::get_if<StartRun>(&message)) start(*order, now);
  }
}

Batch Relay::begin_batch(Time now) {
  sent_at_ = now.awake;
  Batch batch{.clock = now.awake};
  if (deadline_) batch.seconds_left = *deadline_ - now.wall;
  if (std::isfinite(cut_off_)) batch.seconds_to_cut_off = cut_off_ - now.wall;
  return batch;
}

Offer Relay::offer(Time now) {
  Offer offer = job_;
  // Not from now, since the job takes no messages while it replays the journal.
  const double latest = std::ranges::max(heard_at_);
  for (const double heard_at : heard_at_) offer.silent_seconds.push_back(latest - heard_at);
  for (int slot = 0; slot < std::ssize(runs_); ++slot) {
    if (!runs_[slot] || job_.left_slots.contains(slot)) continue;
    HeldRun& held = offer.runs[slot] = runs_[slot]->held;
    held.seconds = now.awake - runs_[slot]->began;
    held.unsaved_seconds = now.awake - runs_[slot]->saved_at;
  }
  offer.batch = begin_batch(now);
  offer.batch.number = offered_batch_ = ++last_batch_;
  for (const Kept& kept : unacknowledged_) {
    // The offer has these in other ways.
    if (!std::holds_alternative<SlotReleased>(kept.message) &&
        !std::holds_alternative<Signalled>(kept.message) &&
        !std::holds_alternative<RankBroken>(kept.message))
      offer.batch.messages.emplace_back(kept.rank, kept.message);
  }
  // Signals first, so that the reports are answered in their light. A broken rank comes last,
  // because it closes a slot whose reports must still be journalled.
  for (const auto& entry : for_every_leader_) {
    auto& messages = offer.batch.messages;
    messages.insert(
        std::holds_alternative<Signalled>(entry.second)
            ? std::ranges::find_if(messages,
                                   [](const auto& other) {
                                     return !std::holds_alternative<Signalled>(other.second);
                                   })
            : messages.end(),
        entry);
  }
  unsent_ = 0;
  exchanged_at_ = waiting_since_ = now.awake;
  return offer;
}

double Relay::seconds_to_batch(Time now) const {
  return sent_at_ + (unsent_ > 0 ? shortest_interval : longest_interval) - now.awake;
}

std::optional<Batch> Relay::take_batch(Time now) {
  if (seconds_to_batch(now) > 0) return std::nullopt;
  Batch batch = begin_batch(now);
  batch.messages = std::exchange(samples_, {});
  for (auto& [rank, heartbeat] : std::exchange(heartbeats_, {}))
    batch.messages.emplace_back(rank, std::move(heartbeat));
  if (unsent_ == 0) return batch;

  if (acknowledged_ == last_batch_) waiting_since_ = now.awake;
  exchanged_at_ = now.awake;
  batch.number = ++last_batch_;
  for (std::size_t at = unacknowledged_.size() - std::exchange(unsent_, 0);
       at < unacknowledged_.size(); ++at)
    batch.messages.emplace_back(unacknowledged_[at].rank, unacknowledged_[at].message);
  return batch;
}

double Relay::read_interval(Time now) const {
  const bool waits = acknowledged_ < last_batch_ || load_ < job_.job.capacity - 1e-6;
  if (!waits) return longest_interval;
  return std::clamp((now.awake - exchanged_at_) / 8, shortest_interval, longest_interval);
}

std::optional<Closing> Relay::reason_to_leave(Time now, double answer_timeout) const {
  if (now.wall >= leave_by_) return signalled_.value_or(out_of_time());
  // It has nothing to save, so it need not wait for a leader to be found.
  if (signalled_ && !job_.returns && now.awake - exchanged_at_ > 2 * longest_interval)
    return signalled_;
  if (acknowledged_ == last_batch_ || now.awake - waiting_since_ < answer_timeout)
    return std::nullopt;
  const std::string message = fmt::format(
      "the leading job holds the sweep's lock, but has not answered for {}: its disk hangs, or it "
      "does not see this job's files",
      duration_text(answer_timeout));
  return stall(message, message);
}

std::vector<std::string> Relay::stray_checkpoints() const {
  std::vector<std::string> files;
  for (const Kept& kept : unacknowledged_) {
    const auto* saved = std::get_if<CheckpointSaved>(&kept.message);
    if (was_sent_away_ && saved && !saved->checkpoint.is_users())
      files.push_back(saved->checkpoint.file);
  }
  return files;
}

Usage Relay::usage(Time now) const {
  Usage usage = usage_;
  const Joined& job = job_.job;
  usage.available = (now.wall - began_) * job.capacity;
  for (const auto& run : runs_) {
    if (run && !run->has_ended) usage.busy += run->load * (now.wall - run->began_wall);
  }
  const auto in_slots = std::views::join(job_.slots);
  for (const int rank : std::set(in_slots.begin(), in_slots.end())) {
    const int slot = slot_of_rank_[rank];
    if (slot < 0 || !runs_[slot] || runs_[slot]->has_ended)
      usage.tail += (now.wall - std::max(idle_since_[rank], began_)) / job.sizes.front();
  }
  // A rank may have had no run because its GPU was full.
  usage.tail = std::min(usage.tail, usage.available - usage.busy);
  return usage;
}

}  // namespace hpsweep

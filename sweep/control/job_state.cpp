#include "sweep/control/job_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace hpsweep {
namespace {

Deadline deadline_of(const Offer& offer, Time now) {
  const std::optional<double> left = offer.batch.seconds_left;
  if (!left) return {std::nullopt, 0};
  return {now.wall + *left, now.wall + *left - offer.seconds_given};
}

GpuSharing sharing_of(const Offer& offer, const Sizing& sizing) {
  const double least = sizing.gpus_per_rank.value_or(1);
  return least > 0 && least < 1 ? GpuSharing{offer.gpu_of_rank, least} : GpuSharing();
}

}  // namespace

JobState::JobState(const Offer& offer, bool leads, int first_slot,
                   std::shared_ptr<const Config> config, Study& study, Time now)
    : name_(offer.job.name),
      label_(job_label(offer.job)),
      leads_(leads),
      joins_(offer.joins),
      ranks_(static_cast<int>(offer.ranks.size())),
      config_(std::move(config)),
      least_size_(offer.job_with_sizes().sizes.at(0)),
      slots_(first_slot, offer.slots, ranks_, sharing_of(offer, config_->trial.sizing)),
      packer_(study, slots_, config_->trial.sizing, offer.job_with_sizes().capacity),
      watchdog_(config_->trial),
      gpu_watch_(*config_, study.history()),
      starvation_watch_(*config_, offer.findings),
      deadline_(deadline_of(offer, now)),
      clock_(offer.batch.clock),
      heard_at_(now.awake) {
  for (const RankLocation& rank : offer.ranks) {
    const bool is_known = rank.rank < std::ssize(offer.silent_seconds);
    watchdog_.add_rank(rank, clock_ - (is_known ? offer.silent_seconds[rank.rank] : 0));
  }
  for (const auto& [index, absent] : offer.left_slots) {
    slots_.close(slots_.all().at(index));
    for (const int rank : absent) slots_.take_rank(rank, slots_.all()[index]);
  }
}

std::string JobState::describe(const Slot& slot) const {
  return fmt::format("slot {} ({}{})", slot.number, watchdog_.name(slot.ranks),
                     leads_ ? "" : ", in " + label_);
}

void JobState::heard(const Batch& batch, Time now) {
  clock_ = batch.clock;
  heard_at_ = now.awake;
  if (batch.seconds_left) deadline_.end_by(now.wall + *batch.seconds_left);
  if (batch.seconds_to_cut_off) deadline_.cut_off_by(now.wall + *batch.seconds_to_cut_off);
}

void JobState::saw_slow_disk(double access_seconds) {
  disk_seconds_ = access_seconds;
  deadline_.saw_slow_disk(access_seconds);
}

FreeSlot JobState::free_slot(const Slot& slot, double gpu_share) const {
  return {slot.number, slot.size(), gpu_share,
          slots_.ranks_taken_by(slot, gpu_share) / least_size_};
}

void JobState::begin_run(const Slot& slot, double gpu_share, Time now) {
  slots_.occupy(slot, gpu_share);
  idle_since_.reset();
  run_began_at_ = now.awake;
}

double JobState::note_idle(Time now) {
  if (!idle_since_) idle_since_ = now.awake;
  return *idle_since_;
}

bool JobState::is_alive_after(double time) const {
  return leads_ || heard_at_ > std::max(time, run_began_at_);
}

TimeLeft JobState::time_left(double epoch_seconds, Time now) const {
  if (winding_down_ || !deadline_.has_time_for(epoch_seconds, now.wall)) return TimeLeft::no_epoch;
  return deadline_.has_time_for(2 * epoch_seconds, now.wall) ? TimeLeft::plenty
                                                             : TimeLeft::one_epoch;
}

bool JobState::wind_down(Closing closing) {
  if (!winding_down_) {
    winding_down_ = std::move(closing);
    return true;
  }
  // The first reason stands: a SIGTERM near the deadline is SLURM's own. But the batch script goes
  // by the reason, and must not requeue a sweep that the user has stopped.
  if (closing.reason == Interruption::stop && winding_down_->kind != JobEnd::failed) {
    closing.ranks_lost = winding_down_->ranks_lost;
    winding_down_ = std::move(closing);
  }
  return false;
}

}  // namespace hpsweep

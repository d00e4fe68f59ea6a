#include "sweep/run/saves.hpp"

#include <utility>

#include "core/base/error.hpp"
#include "core/base/invariant.hpp"

namespace hpsweep {
namespace {

[[noreturn]] void refuse_checkpoint(const Checkpoint& checkpoint) {
  fail(
      "its code no longer fits the checkpoint {}, which was saved by {}; undo the edit, or delete "
      "the checkpoint to start the trial again, and pass --retry-failed",
      checkpoint.file,
      checkpoint.is_users() ? "the trial's own code" : "epochs() from the objects given to it");
}

// A copy gains nothing if no training follows. Under PBT, the other trials are about to take over
// these weights. A trial that trained on during the write would leave them only stale ones.
bool may_write_in_background(const Config& config, Verdict verdict) {
  return verdict == Verdict::proceed && !config.scheduler.changes_params;
}

}  // namespace

Saves::Saves(const Config& config, const StartRun& start, double now)
    : config_(config),
      start_(start),
      plan_(start.assignment.checkpoint),
      saved_epoch_(start.assignment.resume_from ? start.assignment.resume_from->epoch : -1),
      saved_at_(now) {}

std::optional<action::LoadCheckpoint> Saves::enter_loop(bool has_state) {
  const auto& from = start_.assignment.resume_from;
  if (from && (!has_state || from->is_users())) refuse_checkpoint(*from);
  writer_ = has_state ? Writer::hpsweep : Writer::nobody;
  plan_.now = false;
  if (!from) return std::nullopt;
  return action::LoadCheckpoint{*from};
}

bool Saves::awaits_loop() const {
  const auto& from = start_.assignment.resume_from;
  return writer_ == Writer::code && from && !from->is_users();
}

void Saves::check_end_without_loop() const {
  if (awaits_loop()) refuse_checkpoint(*start_.assignment.resume_from);
}

void Saves::take_plan(const ReportReply& reply) {
  // A loop's body that reports twice saves once, at its end, if either reply asks for that.
  const bool is_still_due = has_state() && plan_.now;
  plan_ = reply.checkpoint;
  plan_.now = plan_.now || is_still_due;
  pauses_once_saved_ = reply.pause_once_saved;
}

bool Saves::is_urgent(double now) const {
  return winding_down_ || now - saved_at_ >= plan_.within_seconds;
}

std::optional<action::WriteCheckpoint> Saves::begin_write(int epoch, Verdict verdict) {
  const bool is_due = write_is_due(epoch);
  plan_.now = false;
  if (!is_due) return std::nullopt;
  invariant(has_state(), "only a trial with state is told to save it");
  invariant(!is_writing_, "a run writes one checkpoint at a time");
  saved_epoch_ = epoch;
  // A name is never used twice, so no file is replaced while the journal still points at it.
  const Assignment& run = start_.assignment;
  return action::WriteCheckpoint{epoch, checkpoint_name(run.trial, epoch, run.run),
                                 may_write_in_background(config_, verdict)};
}

std::optional<action::AwaitWrite> Saves::await_write() {
  if (!std::exchange(is_writing_, false)) return std::nullopt;
  return action::AwaitWrite{};
}

bool Saves::expects_copy(double now, double epoch_seconds) const {
  const bool interval_passes = now - saved_at_ + 1.5 * epoch_seconds >= config_.checkpoint_interval;
  return may_write_in_background(config_, Verdict::proceed) &&
         (interval_passes || config_.objective.best_epoch);
}

void Saves::note_save(double now) {
  saved_at_ = now;
  has_just_saved_ = true;
}

CheckpointSaved Saves::commit(Checkpoint checkpoint, double seconds, double now) {
  note_save(now);
  return {start_.run_id, std::move(checkpoint), seconds, seconds};
}

CheckpointSaved Saves::commit_between_reports(Checkpoint checkpoint, double now) {
  plan_.next_epoch = false;  // This is the one that the plan has asked for.
  return commit(std::move(checkpoint), 0, now);
}

void Saves::complete(Report& report, const Offer& offer, double now) {
  const bool code_saves = writer_ == Writer::code;
  report.saves_on_request = code_saves ? offer.saves_on_request : has_state();
  report.report.can_checkpoint =
      report.saves_on_request || (code_saves && (offer.may_save || report.checkpoint));
  if (report.checkpoint) note_save(now);
}

void Saves::check(const Offer& offer) const {
  if (!offer.checkpoint || writer_ == Writer::code) return;
  fail("it reports a checkpoint of its own, but epochs() already saves them; use one or the other");
}

}  // namespace hpsweep

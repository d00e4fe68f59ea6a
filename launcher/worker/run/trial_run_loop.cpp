#include "core/base/duration.hpp"
#include "core/checkpoint/checkpoint.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/worker/run/trial_run.hpp"

// The loop that hpsweep drives, and the checkpoints that it writes.
namespace hpsweep {

void TrialRun::enter_loop(Save save, const Load& load) {
  heartbeat();
  if (phase_ != Phase::own_loop) hpsweep::fail("it calls epochs() twice; a trial has one loop");
  if (const auto& from = assignment().resume_from) {
    if (!save || layout::is_user_checkpoint(from->file)) {
      throw DamagedCheckpoint(fmt::format(
          "the checkpoint {} is of no use to the trial's code as it now is", from->file));
    }
    set_doing("reading its checkpoint");
    read_checkpoint(context_.config.directory / layout::checkpoint(from->file),
                    {from->bytes, from->crc}, load, [this] { heartbeat(); });
    set_doing("in the trial's code");
  }
  phase_ = Phase::in_loop;
  save_ = std::move(save);
  share_standing(Step::Kind::none, 0);
}

int TrialRun::next_epoch() {
  heartbeat();
  if (phase_ != Phase::in_loop) return 0;
  if (iteration_ > 0) close_iteration(Step::Kind::epoch_end);
  if (verdict_ == Verdict::pause) end(Outcome::paused);
  if (verdict_ != Verdict::proceed || epoch_ >= max_epochs()) {
    phase_ = Phase::after_loop;
    return 0;
  }
  epoch_began_ = steady_seconds();
  return context_.activity.epoch = iteration_ = epoch_ + 1;
}

void TrialRun::break_loop(Break how) {
  if (phase_ != Phase::in_loop) return;
  heartbeat();
  if (iteration_ > 0) close_iteration(Step::Kind::loop_break, how);
  phase_ = Phase::after_loop;
}

// Only the leader knows the epoch and its verdict. They reach the others as the news of a step.
void TrialRun::share_standing(Step::Kind kind, int iteration) {
  const std::uint64_t mine =
      leads() ? static_cast<std::uint64_t>(epoch_) << 8 | static_cast<unsigned>(verdict_) : 0;
  const std::uint64_t news =
      context_.comm.agree({kind, static_cast<std::uint64_t>(iteration)}, mine);
  epoch_ = static_cast<int>(news >> 8);
  verdict_ = static_cast<Verdict>(news & 0xff);
}

void TrialRun::close_iteration(Step::Kind kind, Break how) {
  const int iteration = std::exchange(iteration_, 0);
  const bool breaks = kind == Step::Kind::loop_break;
  // An epoch without the metric still needs its row and its verdict.
  if (leads() && epoch_ < iteration && (!breaks || !unsent_.empty()))
    report_epoch({}, {.last = breaks});
  if (leads() && breaks && (verdict_ == Verdict::proceed || verdict_ == Verdict::pause)) {
    ask(Conclude{order_.run_id, save_ != nullptr}, 0);
  }
  if (how == Break::together) share_standing(kind, iteration);
  if (std::exchange(checkpoint_due_, false) && saved_epoch_ != epoch_) write_checkpoint();
}

void TrialRun::write_checkpoint() {
  set_doing("writing a checkpoint");
  const double began = steady_seconds();
  const Assignment& run = assignment();
  // A name is never used twice, so no file is replaced while the journal still points at it.
  const std::string file = fmt::format("trial{}-epoch{}{}.h5", run.trial, epoch_,
                                       run.run > 1 ? fmt::format("-run{}", run.run) : "");
  const Fingerprint print = hpsweep::write_checkpoint(
      context_.config.directory / layout::checkpoint(file), {run.trial, epoch_, run.params},
      [&](StateWriter& writer) {
        save_state(writer, "random/seed", static_cast<std::int64_t>(run.seed));
        save_(writer);
      },
      [this] { heartbeat(); });
  saved_epoch_ = epoch_;
  send_to_coordinator(
      context_.world,
      Stored{order_.run_id, {epoch_, file, print.bytes, print.crc}, steady_seconds() - began});
  set_doing("in the trial's code");
}

}  // namespace hpsweep

#include "launcher/worker/run/trial_run.hpp"

#include <map>

#include "core/base/backoff.hpp"
#include "core/checkpoint/checkpoint.hpp"
#include "launcher/store/layout.hpp"

// A session's start, its end and its mail. Its reports and its loop have files of their own.
namespace hpsweep {
namespace {

std::string out_of_step_cause(const Placement& placement, const std::vector<std::string>& steps) {
  std::map<std::string, std::vector<std::size_t>> members;
  for (std::size_t i = 0; i < steps.size(); ++i) members[steps[i]].push_back(i);
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (members[steps[i]].front() != i) continue;
    std::vector<slurm::RankPlan> ranks;
    for (const std::size_t member : members[steps[i]]) ranks.push_back(placement.slot[member]);
    parts.push_back(fmt::format("{} reached {}", ranks_and_nodes(ranks), steps[i]));
  }
  return fmt::format("its ranks fell out of step: {}; every rank must make the same calls",
                     join(parts, ", but "));
}

}  // namespace

TrialRun::TrialRun(RankContext& context, StartRun order)
    : context_(context),
      order_(std::move(order)),
      epoch_began_(steady_seconds()),
      saved_at_(epoch_began_),
      verdict_(assignment().verdict) {
  if (assignment().resume_from) {
    epoch_ = saved_epoch_ = assignment().resume_from->epoch;
    has_row_ = epoch_ > 0;
  }
  context_.activity.epoch = epoch_ + 1;
  set_doing("in the trial's code");
  context_.comm.begin_trial([this] { heartbeat(); });
}

std::uint64_t TrialRun::epoch_seed() const {
  const int epoch = phase_ == Phase::after_loop ? epoch_ + 1 : iteration_;
  return Random(assignment().seed).fork(epoch).fork(context_.comm.rank()).next() >> 33;
}

std::optional<int> TrialRun::max_epochs() const {
  return phase_ == Phase::own_loop ? context_.config.epochs : context_.config.epochs.value_or(1);
}

fs::path TrialRun::directory() const {
  return context_.config.directory / layout::trial_directory(assignment().trial);
}

void TrialRun::set_doing(const char* doing) const {
  context_.activity.doing = doing;
  ++context_.activity.heartbeats;
}

void TrialRun::heartbeat() {
  if (outcome_ || cancelled()) throw TrialOver();
  context_.activity.heartbeats.fetch_add(1, std::memory_order_relaxed);
}

void TrialRun::end(Outcome outcome) {
  outcome_ = outcome;
  throw TrialOver();
}

void TrialRun::fail(Outcome outcome, const std::string& cause) {
  if (outcome_ || cancelled() || context_.comm.out_of_step() || leader_has_left()) return;
  outcome_ = outcome;
  told_coordinator_ = true;
  send_to_coordinator(context_.world,
                      Ending{order_.run_id, outcome,
                             outcome == Outcome::failed ? context_.name() + ": " + cause : cause});
}

void TrialRun::fail_with_current_exception() {
  try {
    throw;
  } catch (const TrialOver&) {
    // Only if a runner threw it with no reason known is there anything left to say.
    fail(Outcome::failed, "it was cut off");
  } catch (const DamagedCheckpoint& error) {
    fail(Outcome::lost_checkpoint, error.what());
  } catch (const OutOfSpace& error) {
    fail(Outcome::out_of_space, error.what());
  } catch (const std::bad_alloc&) {
    fail(Outcome::failed, "out of memory; ask for more, or shrink the model or the batch");
  } catch (const std::exception& error) {
    fail(Outcome::failed, error.what());
  } catch (...) {
    fail(Outcome::failed, "it threw something that is not a std::exception");
  }
}

void TrialRun::tell_peers(const ToWorker& message) const {
  for (std::size_t i = 1; i < context_.placement.slot.size(); ++i) {
    send_to_worker(context_.world, context_.placement.slot[i].rank, message);
  }
}

// No Order can come before this run is over, so all else is either for it or late.
void TrialRun::poll_messages() {
  while (const auto envelope = context_.world.receive(to_worker)) {
    const auto message = decode<ToWorker>(envelope->bytes);
    if (const auto* ruling = std::get_if<ReportReply>(&message)) {
      if (ruling->run_id == order_.run_id) ruling_ = *ruling;
    } else if (const auto* wish = std::get_if<CheckpointRequest>(&message)) {
      if (wish->run_id == order_.run_id) save_wish_ = wish->save;
    }
  }
}

void TrialRun::await_ruling(int epoch) {
  const char* before = context_.activity.doing;
  set_doing(leads() ? "waiting for the coordinator"
                    : "waiting for the report of the trial's rank 0");
  for (const Backoff backoff; poll_messages(), !ruling_ || ruling_->epoch < epoch;) {
    if (cancelled()) throw TrialOver();
    if (leader_has_left()) break;
    context_.world.wait_for_message(to_worker, backoff.next_sleep());
  }
  set_doing(before);
}

void TrialRun::ask(const ToCoordinator& question, int epoch) {
  ruling_.reset();
  const double began = steady_seconds();
  send_to_coordinator(context_.world, question);
  await_ruling(epoch);
  waited_seconds_ += steady_seconds() - began;
  verdict_ = ruling_->decision.verdict;
  checkpoint_due_ = checkpoint_due_ || ruling_->decision.checkpoint;
}

bool TrialRun::leader_has_left() {
  if (leads() || phase_ != Phase::own_loop) return false;
  poll_messages();
  return ruling_ && (ruling_->decision.verdict == Verdict::stop ||
                     ruling_->decision.verdict == Verdict::pause);
}

void TrialRun::returned() {
  heartbeat();
  if (leads() && !unsent_.empty()) {
    if (has_row_) {
      send_to_coordinator(context_.world, Amend{order_.run_id, epoch_, std::exchange(unsent_, {})});
    } else {
      report_epoch({}, {.last = true});
    }
  }
  // A peer that reports once more than this rank did must not wait for a verdict.
  if (leads() && phase_ == Phase::own_loop) {
    tell_peers(ReportReply{order_.run_id, std::numeric_limits<int>::max()});
  }
}

SlotReleased TrialRun::part() {
  set_doing("waiting for the trial's other ranks to end");
  const bool unannounced = leads() && outcome_ && !told_coordinator_;
  const TrialCommunicator::TrialEnd trial_end = context_.comm.end_trial(failed() || unannounced);
  SlotReleased free{.run_id = order_.run_id, .waited_seconds = waited_seconds_};
  if (unannounced) {
    free.ending = {order_.run_id, *outcome_};
  } else if (!trial_end.steps.empty()) {
    free.ending = {order_.run_id, Outcome::failed,
                   out_of_step_cause(context_.placement, trial_end.steps)};
  } else if (!trial_end.explained) {
    free.ending = {order_.run_id, Outcome::returned};
  }
  if (free.ending && free.ending->outcome == Outcome::returned) free.unread = unread_;
  return free;
}

}  // namespace hpsweep

#include "launcher/training/session.hpp"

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

Session::Session(Seat& seat, Order order)
    : seat_(seat),
      order_(std::move(order)),
      epoch_began_(steady_seconds()),
      saved_at_(epoch_began_),
      verdict_(assignment().verdict) {
  if (assignment().resume_from) {
    epoch_ = saved_epoch_ = assignment().resume_from->epoch;
    has_row_ = epoch_ > 0;
  }
  seat_.activity.epoch = epoch_ + 1;
  set_doing("in the trial's code");
  seat_.link.begin_trial([this] { heartbeat(); });
}

std::uint64_t Session::epoch_seed() const {
  const int epoch = phase_ == Phase::after_loop ? epoch_ + 1 : iteration_;
  return Random(assignment().seed).fork(epoch).fork(seat_.link.rank()).next() >> 33;
}

std::optional<int> Session::max_epochs() const {
  return phase_ == Phase::own_loop ? seat_.config.epochs : seat_.config.epochs.value_or(1);
}

fs::path Session::directory() const {
  return seat_.config.directory / layout::trial_directory(assignment().trial);
}

void Session::set_doing(const char* doing) const {
  seat_.activity.doing = doing;
  ++seat_.activity.signs_of_life;
}

void Session::heartbeat() {
  if (outcome_ || cancelled()) throw TrialOver();
  seat_.activity.signs_of_life.fetch_add(1, std::memory_order_relaxed);
}

void Session::end(Outcome outcome) {
  outcome_ = outcome;
  throw TrialOver();
}

void Session::fail(Outcome outcome, const std::string& cause) {
  if (outcome_ || cancelled() || seat_.link.out_of_step() || leader_has_left()) return;
  outcome_ = outcome;
  told_coordinator_ = true;
  tell_coordinator(seat_.world,
                   Ending{order_.serial, outcome,
                          outcome == Outcome::failed ? seat_.name() + ": " + cause : cause});
}

void Session::fail_with_current_exception() {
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

void Session::tell_peers(const ToWorker& message) const {
  for (std::size_t i = 1; i < seat_.placement.slot.size(); ++i) {
    tell_worker(seat_.world, seat_.placement.slot[i].rank, message);
  }
}

// No Order can come before this run is over, so all else is either for it or late.
void Session::read_mail() {
  while (const auto letter = seat_.world.receive(to_worker)) {
    const auto message = decode<ToWorker>(letter->bytes);
    if (const auto* ruling = std::get_if<Ruling>(&message)) {
      if (ruling->serial == order_.serial) ruling_ = *ruling;
    } else if (const auto* wish = std::get_if<SaveWish>(&message)) {
      if (wish->serial == order_.serial) save_wish_ = wish->save;
    }
  }
}

void Session::await_ruling(int epoch) {
  const char* before = seat_.activity.doing;
  set_doing(leads() ? "waiting for the coordinator"
                    : "waiting for the report of the trial's rank 0");
  for (const Backoff backoff; read_mail(), !ruling_ || ruling_->epoch < epoch;) {
    if (cancelled()) throw TrialOver();
    if (leader_has_left()) break;
    seat_.world.doze(to_worker, backoff.next_sleep());
  }
  set_doing(before);
}

void Session::ask(const ToCoordinator& question, int epoch) {
  ruling_.reset();
  const double began = steady_seconds();
  tell_coordinator(seat_.world, question);
  await_ruling(epoch);
  waited_seconds_ += steady_seconds() - began;
  verdict_ = ruling_->decision.verdict;
  checkpoint_due_ = checkpoint_due_ || ruling_->decision.checkpoint;
}

bool Session::leader_has_left() {
  if (leads() || phase_ != Phase::own_loop) return false;
  read_mail();
  return ruling_ && (ruling_->decision.verdict == Verdict::stop ||
                     ruling_->decision.verdict == Verdict::pause);
}

void Session::returned() {
  heartbeat();
  if (leads() && !unsent_.empty()) {
    if (has_row_) {
      tell_coordinator(seat_.world, Amend{order_.serial, epoch_, std::exchange(unsent_, {})});
    } else {
      report_epoch({}, {.last = true});
    }
  }
  // A peer that reports once more than this rank did must not wait for a verdict.
  if (leads() && phase_ == Phase::own_loop) {
    tell_peers(Ruling{order_.serial, std::numeric_limits<int>::max()});
  }
}

Free Session::part() {
  set_doing("waiting for the trial's other ranks to end");
  const bool unannounced = leads() && outcome_ && !told_coordinator_;
  const SlotLink::Parting parting = seat_.link.end_trial(failed() || unannounced);
  Free free{.serial = order_.serial, .waited_seconds = waited_seconds_};
  if (unannounced) {
    free.ending = {order_.serial, *outcome_};
  } else if (!parting.steps.empty()) {
    free.ending = {order_.serial, Outcome::failed,
                   out_of_step_cause(seat_.placement, parting.steps)};
  } else if (!parting.explained) {
    free.ending = {order_.serial, Outcome::returned};
  }
  if (free.ending && free.ending->outcome == Outcome::returned) free.unread = unread_;
  return free;
}

}  // namespace hpsweep

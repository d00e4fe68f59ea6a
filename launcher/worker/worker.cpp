#include "launcher/worker/worker.hpp"

#include "core/base/backoff.hpp"

#include <unistd.h>

namespace hpsweep {
namespace {

std::optional<StartRun> await_start(RankContext& context) {
  for (const Backoff backoff; !context.activity.leaving;) {
    const auto envelope = context.world.receive(to_worker);
    if (!envelope) {
      context.world.wait_for_message(to_worker, backoff.waited() > 1 ? 0.02 : backoff.next_sleep());
      continue;
    }
    auto message = decode<ToWorker>(envelope->bytes);
    auto* order = std::get_if<StartRun>(&message);
    if (order == nullptr) continue;
    for (std::size_t i = 1; context.comm.rank() == 0 && i < context.placement.slot.size(); ++i) {
      context.world.send(context.placement.slot[i].rank, to_worker, envelope->bytes);
    }
    return std::move(*order);
  }
  return std::nullopt;
}

void train(RankContext& context, Runner& runner, Capture& capture, StartRun order) {
  context.activity.trial = order.assignment.trial;
  context.activity.run_id = order.run_id;
  TrialRun trial_run(context, std::move(order));
  try {
    runner.run(trial_run, capture);
    trial_run.returned();
  } catch (...) {
    capture.flush();
    trial_run.fail_with_current_exception();
  }
  if (const auto damage = runner.clean_up(trial_run.failed() || context.comm.out_of_step())) {
    send_to_coordinator(context.world, Damaged{context.name() + ": " + *damage});
  }
  capture.flush();
  const SlotReleased free = trial_run.part();
  // A command gets its directory whether it needs one or not. A retry may be using it by now.
  if (trial_run.leads() && context.config.trial.entry.kind != Entry::Kind::plugin &&
      !(trial_run.failed() && context.config.trial.retries > 0)) {
    ::rmdir(trial_run.directory().c_str());
  }
  context.activity.run_id = 0;
  if (trial_run.leads()) send_to_coordinator(context.world, free);
}

}  // namespace

void work(RankContext& context, Runner& runner, Capture& capture) {
  try {
    runner.prepare_thread(context);
    while (auto order = await_start(context)) train(context, runner, capture, std::move(*order));
  } catch (const std::exception& error) {
    send_to_coordinator(context.world, Damaged{context.name() + ": " + error.what()});
  }
  runner.shut_down();
  context.activity.working = false;
}

}  // namespace hpsweep

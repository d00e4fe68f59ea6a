#include "launcher/worker/worker.hpp"

#include <unistd.h>

#include "core/base/backoff.hpp"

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
    auto* start = std::get_if<StartRun>(&message);
    if (start == nullptr) continue;
    // In this order, so that the monitor sees the run if it closes the slot just now.
    context.seat = &context.seat_in(start->slot);
    context.activity.trial = start->assignment.trial;
    context.activity.gpu_share = start->assignment.gpu_share;
    context.activity.run_id = start->run_id;
    if (context.comm().is_closed()) {
      context.activity.run_id = 0;
      continue;
    }
    for (std::size_t i = 1; context.comm().rank() == 0 && i < context.slot().size(); ++i) {
      context.world.send(context.slot()[i].rank, to_worker, envelope->bytes);
    }
    return std::move(*start);
  }
  return std::nullopt;
}

void clean_up(TrialRun& run, Runner& runner) {
  RankContext& context = run.context();
  if (const auto damage = runner.clean_up(run.failed() || context.comm().out_of_step())) {
    send_to_coordinator(context.world,
                        RankBroken{context.activity.run_id, context.name() + ": " + *damage});
  }
  run.capture().flush();
}

void halt_for(RankContext& context, const std::optional<std::string>& problem) {
  if (problem) send_to_coordinator(context.world, Halt{context.secrets.hidden_in(*problem)});
}

void train(RankContext& context, Runner& runner, Capture& capture, StartRun start) {
  TrialRun run(context, capture, std::move(start));
  bool returned = false;
  try {
    context.files.begin_run(run.assignment().trial);
    runner.run(run);
    if (const auto problem = context.files.end_run()) run.halt_sweep(*problem);
    returned = true;
    run.returned();
  } catch (...) {
    run.fail_with_current_exception();
  }
  // What is left of a trial that was cut off may hold its other ranks in a collective, so it goes
  // first. After one that returned, the clean-up is no part of the trial and of its time limit.
  if (!returned) clean_up(run, runner);
  halt_for(context, context.files.end_run());
  // A child gets its directory whether it needs one or not. After a failure, the trial's next run
  // may be using the directory already.
  const Entry::Kind kind = context.config.trial.entry.kind;
  const bool may_run_again = context.config.trial.retries > 0 || kind == Entry::Kind::python;
  if (run.is_root() && kind != Entry::Kind::plugin && !(run.failed() && may_run_again))
    ::rmdir(run.directory().c_str());
  run.finish();
  if (returned) clean_up(run, runner);
  run.release();
  context.activity.run_id = 0;
}

}  // namespace

void work(RankContext& context, Runner& runner, Capture& capture) {
  try {
    runner.prepare_thread(context);
    halt_for(context, context.files.begin_job());
    while (auto start = await_start(context)) train(context, runner, capture, std::move(*start));
  } catch (const std::exception& error) {
    send_to_coordinator(context.world, RankBroken{0, context.name() + ": " + error.what()});
  }
  runner.shut_down();
  context.activity.working = false;
}

}  // namespace hpsweep

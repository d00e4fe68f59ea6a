#include "launcher/training/worker.hpp"

#include "core/base/backoff.hpp"

#include <unistd.h>

namespace hpsweep {
namespace {

std::optional<Order> await_order(Seat& seat) {
  for (const Backoff backoff; !seat.activity.leaving;) {
    const auto letter = seat.world.receive(to_worker);
    if (!letter) {
      seat.world.doze(to_worker, backoff.waited() > 1 ? 0.02 : backoff.next_sleep());
      continue;
    }
    auto message = decode<ToWorker>(letter->bytes);
    auto* order = std::get_if<Order>(&message);
    if (order == nullptr) continue;
    for (std::size_t i = 1; seat.link.rank() == 0 && i < seat.placement.slot.size(); ++i) {
      seat.world.send(seat.placement.slot[i].rank, to_worker, letter->bytes);
    }
    return std::move(*order);
  }
  return std::nullopt;
}

void train(Seat& seat, Runner& runner, Capture& capture, Order order) {
  seat.activity.trial = order.assignment.trial;
  seat.activity.serial = order.serial;
  Session session(seat, std::move(order));
  try {
    runner.run(session, capture);
    session.returned();
  } catch (...) {
    capture.flush();
    session.fail_with_current_exception();
  }
  if (const auto damage = runner.clean_up(session.failed() || seat.link.out_of_step())) {
    tell_coordinator(seat.world, Damaged{seat.name() + ": " + *damage});
  }
  capture.flush();
  const Free free = session.part();
  // A command gets its directory whether it needs one or not. A retry may be using it by now.
  if (session.leads() && seat.config.trial.entry.kind != Entry::Kind::plugin &&
      !(session.failed() && seat.config.trial.retries > 0)) {
    ::rmdir(session.directory().c_str());
  }
  seat.activity.serial = 0;
  if (session.leads()) tell_coordinator(seat.world, free);
}

}  // namespace

void work(Seat& seat, Runner& runner, Capture& capture) {
  try {
    runner.prepare_thread(seat);
    while (auto order = await_order(seat)) train(seat, runner, capture, std::move(*order));
  } catch (const std::exception& error) {
    tell_coordinator(seat.world, Damaged{seat.name() + ": " + error.what()});
  }
  runner.shut_down();
  seat.activity.working = false;
}

}  // namespace hpsweep

#include "sweep/control/closing.hpp"

#include <array>
#include <utility>

namespace hpsweep {

Closing failure(std::string message, ExitStatus status) {
  return {.kind = JobEnd::failed, .message = std::move(message), .status = status};
}

Closing out_of_time(std::string message) {
  return {.kind = JobEnd::interrupted,
          .reason = Interruption::deadline,
          .message = std::move(message),
          .only_time_is_short = true};
}

Closing stall(std::string detail, std::string message) {
  return {JobEnd::interrupted, Interruption::stalled, std::move(detail), std::move(message)};
}

Closing closing_for(const Stopping& stopping) {
  if (!stopping.error.empty()) return failure(stopping.error);
  return {
      .kind = JobEnd::interrupted, .reason = Interruption::stop, .message = "hpsweep stop was run"};
}

Closing closing_for(const Signalled& signalled) {
  constexpr std::array names{"SIGUSR1", "SIGUSR2", "SIGALRM", "SIGTERM", "SIGINT"};
  const std::string name = names.at(static_cast<std::size_t>(signalled.signal));
  return {.kind = JobEnd::interrupted,
          .reason = Interruption::signal,
          .detail = name,
          .message = "it got " + name,
          .only_time_is_short = is_warning(signalled.signal)};
}

std::optional<double> seconds_to_cut_off(const Signalled& signalled) {
  if (is_warning(signalled.signal)) return std::nullopt;
  return signalled.again && signalled.signal == Signal::sigint ? 0 : seconds_after_sigterm;
}

void note_failure(Closing& closing, std::string message) {
  if (closing.kind == JobEnd::failed) return;
  closing = {
      .kind = JobEnd::failed, .message = std::move(message), .ranks_lost = closing.ranks_lost};
}

}  // namespace hpsweep

#include "launcher/startup/rendezvous.hpp"

#include <set>

#include "core/base/backoff.hpp"
#include "core/base/files.hpp"
#include "launcher/system/alarm.hpp"
#include "launcher/system/timeouts.hpp"

namespace hpsweep {
namespace {

constexpr std::string_view remedy =
    "look for a frozen process, a node that is down or a disk that hangs, or raise "
    "HPSWEEP_STARTUP_TIMEOUT";

template <class Step>
std::optional<Rendezvous::Answer> failure_of(Step step) {
  try {
    step();
    return std::nullopt;
  } catch (const Error& error) {
    return {{error.status(), error.what()}};
  } catch (const std::exception& error) {
    return {{ExitStatus::failed, error.what()}};
  }
}

}  // namespace

void Rendezvous::begin(std::string_view doing, std::optional<double> seconds) {
  doing_ = doing;
  step_seconds_ = seconds.value_or(timeout_seconds_);
  step_began_ = steady_seconds();
  // Rank 0's alarm rings first, since it can name the missing ranks. Rank 1's rings next, in case
  // rank 0 is the one that hangs.
  const double stagger = 2.0 + 3 * std::min(world_.rank(), 2);
  alarm::set(step_seconds_ + stagger,
             fmt::format("rank {} on {} has been stuck for {} while {}{}; {}", world_.rank(),
                         host_name(), duration_text(step_seconds_), doing,
                         world_.rank() == 0 ? "" : ", and rank 0 is silent", remedy),
             ExitStatus::interrupted);
}

std::vector<Rendezvous::Answer> Rendezvous::gather(const std::function<std::string()>& step) {
  Answer mine;
  if (auto failure = failure_of([&] { mine.text = step(); })) mine = std::move(*failure);
  world_.send(0, start_up, encode(mine));
  if (world_.rank() != 0) return {};

  std::vector<Answer> answers(world_.size());
  std::set<int> missing;
  for (int rank = 0; rank < world_.size(); ++rank) missing.insert(rank);
  const double timeout = std::max(1.0, step_seconds_ - (steady_seconds() - step_began_));
  AwakeClock clock;
  for (Backoff backoff; !missing.empty();) {
    if (const auto envelope = world_.receive(start_up)) {
      answers[envelope->source] = decode<Answer>(envelope->bytes);
      missing.erase(envelope->source);
      backoff.reset();
    } else if (clock.now() > timeout) {
      std::vector<int> ranks(missing.begin(), missing.end());
      throw RanksMissing(ranks, fmt::format("no answer from {} for {} while {}; {}", name_(ranks),
                                            duration_text(step_seconds_), doing_, remedy));
    } else {
      backoff.pause();
    }
  }
  return answers;
}

std::string Rendezvous::scatter(const std::function<std::vector<std::string>()>& decide) {
  if (world_.rank() == 0) {
    std::vector<std::string> texts;
    const auto failure = failure_of([&] { texts = decide(); });
    for (int rank = 1; rank < world_.size(); ++rank) {
      world_.send(rank, start_up,
                  encode(failure ? Answer{failure->status}
                                 : Answer{.text = texts[texts.size() > 1 ? rank : 0]}));
    }
    for (const Backoff backoff; world_.sending();) backoff.pause();
    if (failure) throw Refusal(failure->text, failure->status);
    return texts.front();
  }
  for (const Backoff backoff;; backoff.pause()) {
    world_.sending();
    const auto envelope = world_.receive(start_up);
    if (!envelope) continue;
    auto answer = decode<Answer>(envelope->bytes);
    if (answer.status != ExitStatus::done) throw Refusal("", answer.status);
    return std::move(answer.text);
  }
}

void Rendezvous::throw_first_failure(const std::vector<Answer>& answers) const {
  const auto first =
      std::ranges::find_if(answers, [](const Answer& it) { return it.status != ExitStatus::done; });
  if (first == answers.end()) return;
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(answers); ++rank) {
    if (answers[rank].status == first->status && answers[rank].text == first->text)
      ranks.push_back(rank);
  }
  // What fails on rank 0 is most likely wrong everywhere.
  throw Error(ranks.front() == 0 ? first->text : fmt::format("{}: {}", name_(ranks), first->text),
              first->status);
}

void Rendezvous::together(std::string_view doing, const std::function<void()>& step) {
  begin(doing);
  const auto answers = gather([&] { return step(), ""; });
  scatter([&] { return throw_first_failure(answers), std::vector<std::string>(1); });
}

}  // namespace hpsweep

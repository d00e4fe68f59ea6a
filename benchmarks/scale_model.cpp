// scale_model SECONDS_A_MESSAGE simulates large jobs: a real study, with one coordinator that takes
// that long over each message, in virtual time. Each rank is a slot, which is the hardest case.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <queue>

#include "sweep/study/configure.hpp"
#include "sweep/study/study.hpp"
#include "tests/sweep/inline_search.hpp"

namespace {

using namespace hpsweep;

constexpr double network_seconds = 5e-6, longest_sleep = 4e-3;

// The share of the slots' time that is spent training, once all have started.
double busy_share(int ranks, double epoch_seconds, double message_seconds) {
  InlineSearchStudy study(read_stored_config(
      "trial.plugin = 'synthetic'\nparams.x.uniform = [0, 1]\nsearch.algorithm = 'random'\n"
      "scheduler.algorithm = 'asha'\n[sweep]\nmetric = 'loss'\nmode = 'min'\nepochs = 10\ntrials = "
      "10_000_000"));
  study.launch({});
  const double load_of_pulses = std::min(ranks / 2.0, 2000.0) * message_seconds;
  const double service = message_seconds / (1 - load_of_pulses);

  struct Message {
    double arrives = 0;
    int slot = 0;
    TrialId trial = -1;
    int epoch = 0;  // 0 says that the slot is free.
    auto operator<=>(const Message&) const = default;
  };
  std::priority_queue<Message, std::vector<Message>, std::greater<>> messages;
  Random random(0);
  for (int slot = 0; slot < ranks; ++slot) messages.push({epoch_seconds * random.uniform(), slot});
  double free_at = 0, training = 0, waiting = 0;
  for (int left = 20 * ranks; left > 0; --left) {
    auto [arrives, slot, trial, epoch] = messages.top();
    messages.pop();
    // A thread that waits sleeps for an eighth of the time that it has waited.
    const auto oversleep = [&](double waited) {
      return random.uniform() * std::min(waited / 8, longest_sleep);
    };
    free_at = (arrives > free_at ? arrives + oversleep(arrives - free_at) : free_at) + service;
    const double answered = free_at + network_seconds + oversleep(free_at - arrives);
    bool goes_on = true;
    if (epoch == 0) {
      if (trial >= 0) study.returned(trial, free_at);
      trial = study.next(slot, free_at).value().trial;
    } else {
      const EpochReport report{
          epoch, epoch_seconds, {{"loss", Random(trial).uniform()}}, epoch == 10};
      goes_on = study.report(trial, report, false, free_at).verdict == Verdict::proceed;
    }
    study.take_records();
    const double work = goes_on ? epoch_seconds * (0.9 + 0.2 * random.uniform()) : 0;
    training += work;
    waiting += answered - arrives + network_seconds;
    messages.push({answered + work + network_seconds, slot, trial, goes_on ? epoch + 1 : 0});
  }
  return training / (training + waiting);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const double message_seconds = std::stod(argv[1]);
  for (const int ranks : {1000, 10'000}) {
    for (const int seconds : {1, 60}) {
      fmt::print("% busy, {} ranks, epochs of {} s\t{}\n", ranks, seconds,
                 100 * busy_share(ranks, seconds, message_seconds));
    }
  }
  double low = 1e-3, high = 10;
  for (int round = 0; round < 10; ++round) {
    const double middle = std::sqrt(low * high);
    (busy_share(10'000, middle, message_seconds) < 0.99 ? low : high) = middle;
  }
  fmt::print("the shortest epoch that keeps 10000 ranks 99% busy, s\t{}\n", high);
}

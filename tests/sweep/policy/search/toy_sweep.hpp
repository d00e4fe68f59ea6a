#pragma once

#include <fmt/format.h>

#include <cmath>
#include <deque>
#include <functional>

#include "sweep/study/configure.hpp"
#include "sweep/study/study.hpp"
#include "tests/sweep/inline_search.hpp"

namespace hpsweep::toy {

// `search` is the body of [search], and may open further tables.
inline std::string config_text(std::string_view params, std::string_view search = "", int seed = 0,
                               std::string_view sweep = "mode = 'min'\ntrials = 10000") {
  return fmt::format(
      "[sweep]\nmetric = 'loss'\ngive_up_after = 0\nseed = {}\n{}\n[trial]\nplugin = 'synthetic'\n"
      "[params]\n{}\n[search]\n{}\n",
      seed, sweep, params, search);
}

inline double number(const Params& params, std::string_view name) {
  return as_number(*find_named(params, name)).value();
}

struct Outcome {
  Outcome(double value, TrialState ending = TrialState::completed, int last_epoch = 1)
      : score(value), state(ending), epochs(last_epoch) {}
  double score;
  TrialState state;
  int epochs;
  Metrics others;
};

using Function = std::function<Outcome(const Params&)>;

// A real study, whose trials are calls of a function. They end in the order they began.
class Sweep {
 public:
  explicit Sweep(Config config, const std::string& stored = "",
                 const std::vector<Record>& earlier = {})
      : study_(std::move(config)), journal_(earlier) {
    for (const Record& record : earlier) study_.replay(record);
    study_.launch({.config = stored});
  }
  explicit Sweep(const std::string& text) : Sweep(read_stored_config(text), text) {}

  // The parameters of the trials that it ended.
  std::vector<Params> run(int trials, const Function& function, std::size_t slots = 1) {
    std::vector<Params> ended;
    while (std::ssize(ended) < trials) {
      while (running_.size() < slots && study_.has_work()) {
        auto next = study_.next(0, 0);
        if (!next) break;  // The space is used up.
        running_.push_back(std::move(*next));
      }
      if (running_.empty()) break;
      finish(running_.front().trial, function(running_.front().params));
      ended.push_back(running_.front().params);
      running_.pop_front();
    }
    return ended;
  }

  InlineSearchStudy& study() { return study_; }
  [[nodiscard]] double best() const {
    return *study_.history()[study_.history().best(1).at(0)].score;
  }
  const std::vector<Record>& journal() {
    for (Record& record : study_.take_records()) journal_.push_back(std::move(record));
    return journal_;
  }

 private:
  void finish(TrialId trial, const Outcome& outcome) {
    Metrics metrics{{"loss", outcome.score}};
    merge(metrics, outcome.others);
    study_.report(trial, {.epoch = outcome.epochs, .metrics = metrics}, false, 0);
    if (outcome.state == TrialState::failed) study_.failed(trial, "it threw", 0);
    if (outcome.state == TrialState::stopped) study_.stopped(trial, 0);
    if (outcome.state == TrialState::completed) study_.returned(trial, 0);
  }

  InlineSearchStudy study_;
  std::vector<Record> journal_;
  std::deque<Assignment> running_;
};

constexpr const char* plane = "x = { uniform = [0, 1] }\ny = { uniform = [0, 1] }";

inline Outcome bowl(const Params& params) {
  return std::pow(number(params, "x") - 0.8, 2) + std::pow(number(params, "y") - 0.3, 2);
}

inline Outcome flat(const Params& /*params*/) { return 1; }

}  // namespace hpsweep::toy

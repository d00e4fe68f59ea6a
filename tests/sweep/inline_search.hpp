#pragma once

#include "sweep/study/study.hpp"

namespace hpsweep {

// A study whose searcher answers at once, for driving it by hand without a coordinator.
class InlineSearchStudy : public Study {
 public:
  explicit InlineSearchStudy(Config config)
      : Study(std::move(config)), searcher_(this->config().make_searcher()) {}

  std::optional<Assignment> next(int slot, double now, int ranks = 1) {
    if (history().trials().count(TrialState::running) == 0 && !health().takes_work(slot, now))
      health().clear_suspects();
    if (auto work = Study::next({slot, ranks}, now)) return work;
    if (!health().takes_work(slot, now)) return std::nullopt;
    new_trials().request_suggestions(1);
    if (const auto request = new_trials().take_search_request())
      new_trials().suggested(serve(*searcher_, *request));
    return Study::next({slot, ranks}, now);
  }

  Decision report(TrialId trial, const EpochReport& report, bool pause, double now) {
    return Study::report(trial, report, pause ? TimeLeft::no_epoch : TimeLeft::plenty, now);
  }

 private:
  std::unique_ptr<Searcher> searcher_;
};

}  // namespace hpsweep

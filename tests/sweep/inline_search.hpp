#pragma once

#include "sweep/study/study.hpp"

namespace hpsweep {

// A study whose searcher answers at once, for driving it by hand without a coordinator.
class InlineSearchStudy : public Study {
 public:
  explicit InlineSearchStudy(Config config)
      : Study(std::move(config)), searcher_(this->config().make_searcher()) {}

  std::optional<Assignment> next(int slot, double now) {
    if (history().count(TrialState::running) == 0 && !takes_work(slot, now)) clear_suspect_slots();
    if (auto work = Study::next(slot, now)) return work;
    if (!takes_work(slot, now)) return std::nullopt;
    request_suggestions(1);
    if (const auto request = take_search_request()) suggested(serve(*searcher_, *request));
    return Study::next(slot, now);
  }

  Decision report(TrialId trial, const EpochReport& report, bool pause, double now) {
    return Study::report(trial, report, pause ? TimeLeft::no_epoch : TimeLeft::plenty, now);
  }

 private:
  std::unique_ptr<Searcher> searcher_;
};

}  // namespace hpsweep

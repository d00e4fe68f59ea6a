// The order in which a sweep's last trials start.
#include <gtest/gtest.h>

#include <map>

#include "tests/sweep/configs.hpp"
#include "tests/sweep/inline_search.hpp"

namespace hpsweep {
namespace {

struct Schedule {
  std::vector<TrialId> order;
  std::vector<Params> params;  // By trial.
  double seconds = 0;
};

// A grid of 15 trials on 4 slots, whose longest trials come last. After `starts_a_launch` starts it
// is killed and resumed.
Schedule run_grid(const Overrides& overrides, bool lengths_differ = true,
                  std::size_t starts_a_launch = 100) {
  const Config config = config_of(
      "[params]\nwidth.choice = [1, 2, 3, 4, 6]\nkind.choice = ['a', 'b', 'slow']", overrides);
  const auto seconds_of = [&](const Params& params) {
    const double width = as_number(*find_named(params, "width")).value();
    const bool is_slow = to_plain_text(*find_named(params, "kind")) == "slow";
    return lengths_differ ? width * width * (is_slow ? 3 : 1) : 1;
  };
  Schedule schedule;
  std::vector<Record> journal;
  for (bool has_work = true; has_work;) {
    InlineSearchStudy study(config);
    for (const Record& record : journal) study.replay(record);
    double& now = schedule.seconds;
    study.launch({.time = now, .slots = 4});
    study.new_trials().request_suggestions(100);
    if (const auto request = study.new_trials().take_search_request())
      study.new_trials().suggested(serve(*config.make_searcher(), *request));
    std::multimap<double, TrialId> ends;
    for (std::size_t starts = 0; starts < starts_a_launch && (study.has_work() || !ends.empty());) {
      if (const auto work = ends.size() < 4 ? study.next(0, now) : std::nullopt) {
        ends.emplace(now + seconds_of(work->params), work->trial);
        schedule.order.push_back(work->trial);
        ++starts;
        continue;
      }
      const auto [time, trial] = *ends.begin();
      ends.erase(ends.begin());
      study.report(trial, {1, 1, {{"loss", 1}}, true}, false, now = time);
      study.returned(trial, now);
    }
    std::ranges::move(study.take_records(), std::back_inserter(journal));
    has_work = study.history().trials().count(TrialState::completed) < 15;
    for (TrialId id = 0; !has_work && id < study.history().size(); ++id)
      schedule.params.push_back(study.history()[id].params);
  }
  return schedule;
}

TEST(Tail, LongTrialsStartFirstAndKeepTheirNumbersAlsoOverAResume) {
  const Schedule in_order = run_grid({"stop.sweep.loss='< 0'"}), reordered = run_grid({});
  EXPECT_TRUE(std::ranges::is_sorted(in_order.order));
  EXPECT_EQ(reordered.order.size(), 15U);
  EXPECT_LT(reordered.seconds, 0.85 * in_order.seconds);
  EXPECT_TRUE(reordered.params == in_order.params);
  EXPECT_TRUE(run_grid({}, true, 9).params == in_order.params);
}

TEST(Tail, TheOrderStaysIfLengthsAreEqualOrASchedulerCompares) {
  EXPECT_TRUE(std::ranges::is_sorted(run_grid({}, false).order));
  EXPECT_TRUE(std::ranges::is_sorted(run_grid({"scheduler.algorithm=median"}).order));
}

}  // namespace
}  // namespace hpsweep

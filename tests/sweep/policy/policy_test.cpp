#include "sweep/policy/policy.hpp"

#include <gmock/gmock.h>

#include "tests/sweep/configs.hpp"

namespace hpsweep::policy_test {

// Writes the records that a study would, for a grid of x.
class Planner {
 public:
  explicit Planner(const std::string& keys) : config_(config_of(keys)) {
    apply(Launched{.slots = 1});
    policy_.new_trials().request_suggestions(10);
    policy_.new_trials().suggested(
        serve(*config_.make_searcher(), policy_.new_trials().take_search_request().value()));
  }

  void apply(const Record& record) {
    policy_.before(record);
    history_.apply(record);
    policy_.observe(record);
  }

  NewTrial start_new() {
    const Plan plan = policy_.plan_for_slot(1);
    const NewTrial made = plan.create.value();
    EXPECT_EQ(plan.run, made.trial);
    apply(made.repeat ? Record(Repeated{made.trial, made.configuration, *made.repeat, made.params})
                      : Record(Created{made.trial, made.params}));
    apply(Started{made.trial});
    return made;
  }

  // It reports its first epoch, and saves it.
  void report(TrialId trial, double loss) {
    const Metrics metrics{{"loss", loss}};
    apply(Reported{trial, 0, 1, 1, policy_.judge(trial, {1, 1, metrics}), metrics});
    apply(Saved{trial, {1, std::to_string(trial)}});
  }

  void pause(TrialId trial) {
    apply(Ended{trial, 0, TrialState::paused});
    policy_.enqueue(trial);
  }

  Policy* operator->() { return &policy_; }

 private:
  Config config_;
  History history_{config_.objective};
  Policy policy_{config_, history_};
};

TEST(Policy, ResumesATrialBeforeItCreatesAnother) {
  Planner planner("[params]\nx.int = [0, 1]");
  planner.pause(planner.start_new().trial);
  const Plan plan = planner->plan_for_slot(1);
  EXPECT_TRUE(plan.run == 0 && !plan.create);
  planner.apply(Started{0});
  EXPECT_EQ(planner.start_new().trial, 1);
  EXPECT_TRUE(planner->plan_for_slot(1).empty());
  EXPECT_FALSE(planner->has_work());
}

TEST(Policy, CreatesRepeatsThenAddedPointsThenSuggestions) {
  Planner planner("repeats = 2\n[params]\nx.int = [0, 9]");
  planner.start_new();
  planner.apply(Added{"request", 1, Params{{"x", {std::int64_t{7}}}}});
  for (const char* due : {"0.1 { x = 0 }", "1.0 { x = 7 }", "1.1 { x = 7 }", "2.0 { x = 1 }"}) {
    const NewTrial made = planner.start_new();
    EXPECT_EQ(fmt::format("{}.{} {}", made.configuration, *made.repeat, to_toml({made.params})),
              due);
  }
}

TEST(Policy, StopsTheTrialThatCannotBePromotedAndRunsTheOther) {
  Planner planner(
      "epochs = 4\n[params]\nx.int = [0, 1]\n[scheduler]\nalgorithm = 'asha'\nreduction = "
      "2\npromote = true");
  for (const double loss : {2, 1}) {
    const TrialId trial = planner.start_new().trial;
    planner.report(trial, loss);
    planner.pause(trial);
  }
  EXPECT_THAT(planner->plan_for_slot(1).stop, testing::ElementsAre(0));
  planner.apply(Ended{0, 0, TrialState::stopped});
  EXPECT_EQ(planner->plan_for_slot(1).run, 1);
}

TEST(Policy, PausesALoserToCopyAWinner) {
  Planner planner(
      "epochs = 4\ntrials = 2\n[params]\nx.uniform = [0, 1]\n[search]\nalgorithm = "
      "'random'\n[scheduler]\nalgorithm = 'pbt'");
  planner.report(planner.start_new().trial, 1);
  planner.report(planner.start_new().trial, 2);
  const Plan plan = planner->plan_after_epoch(1);
  EXPECT_TRUE(plan.pause == 1 && plan.copy && plan.copy->donor == 0);
  EXPECT_TRUE(planner->plan_after_epoch(0).wants_weights);
}

TEST(Policy, WantsNoFurtherTrialOnceTheGoalIsMet) {
  Planner planner("[params]\nx.int = [0, 9]\n[stop]\nsweep.loss = '< 1'");
  planner.start_new();
  planner.pause(planner.start_new().trial);
  planner.report(0, 0);
  EXPECT_EQ(planner->goal_met_by(), 0);
  EXPECT_THAT(planner->plan_for_slot(1).stop, testing::ElementsAre(1));
  EXPECT_FALSE(planner->new_trials().remain());
}

}  // namespace hpsweep::policy_test

// A sweep whose config changes, that is added to, and whose objective asks for its space.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "core/base/fields.hpp"
#include "sweep/config/params.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/history/spaces.hpp"
#include "sweep/study/addition.hpp"
#include "sweep/study/changes.hpp"
#include "sweep/study/significance.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// It asks for suggestions ahead, as the coordinator does, and keeps its journal as text.
class ChangingSweep {
 public:
  explicit ChangingSweep(std::string text) : text_(std::move(text)) { launch(); }

  void launch(const Overrides& overrides = {}) {
    overrides_.insert(overrides_.end(), overrides.begin(), overrides.end());
    Document document = document_of(preamble + text_, overrides_);
    const Config config = read_config(document, "/project/c.toml");
    study_.emplace(config);
    searcher_ = config.make_searcher();
    for (const std::string& line : journal) study_->replay(decode<Record>(line));
    study_->launch({.config = stored_text(document, config)});
    flush();
  }

  void add(const std::vector<std::string>& point, std::int64_t trials = 1) {
    Added added = plan_addition(study_->config(), history(), point, trials);
    added.request = std::to_string(journal.size());
    study_->changes().add(added);
    study_->changes().add(added);
    flush();
  }

  // Trains that many runs, or all. The loss is (x - 3)^2, and falls with the epochs.
  void run(int runs = 1000) {
    for (; runs > 0; --runs) {
      study_->new_trials().request_suggestions(study_->config().search.learns ? 1 : 3);
      if (const auto request = study_->new_trials().take_search_request())
        study_->new_trials().suggested(serve(*searcher_, *request));
      const auto work = study_->next({}, 0);
      if (work) train(*work);
      flush();
      if (!work && !study_->has_work()) break;
    }
  }

  [[nodiscard]] const History& history() const { return study_->history(); }
  Study* operator->() { return &*study_; }
  [[nodiscard]] std::vector<double> xs(TrialId first = 0) const {
    std::vector<double> values;
    for (TrialId id = first; id < history().size(); ++id)
      values.push_back(x_of(history()[id].params));
    return values;
  }
  [[nodiscard]] std::vector<int> epochs() const {
    std::vector<int> counts(history().size());
    for (TrialId id = 0; id < history().size(); ++id) counts[id] = history()[id].epochs();
    return counts;
  }
  std::string objection(const Overrides& overrides) {
    Overrides all = overrides_;
    all.insert(all.end(), overrides.begin(), overrides.end());
    const Config now = config_of(text_, all);
    std::string why;
    for (const SettingChange& change : setting_changes(study_->config(), now))
      why += why_not_acceptable(change, study_->config(), now, history());
    return why;
  }

  std::vector<std::string> journal;
  int epochs_trained = 0;

 private:
  static double x_of(const Params& params) { return *as_number(*find_named(params, "x")); }

  void flush() {
    for (const Record& record : study_->take_records()) journal.push_back(encode(record));
  }

  void train(const Assignment& work) {
    const int last = study_->config().epochs.value_or(1);
    Verdict verdict = work.verdict;
    for (int epoch = work.resume_from ? work.resume_from->epoch : 0;
         verdict == Verdict::proceed && epoch++ < last; ++epochs_trained) {
      const double loss = std::pow(x_of(work.params) - 3, 2) + 1.0 / epoch;
      const Decision decision = study_->report(
          work.trial, {epoch, 1, {{"loss", loss}}, epoch == last, true}, TimeLeft::plenty, 0);
      if (decision.checkpoint.now)
        study_->saved(work.trial, {epoch, checkpoint_name(work.trial, epoch, work.run)}, 0);
      verdict = decision.verdict;
    }
    verdict == Verdict::pause ? study_->paused(work.trial, 0) : study_->returned(work.trial, 0);
  }

  std::string text_;
  Overrides overrides_;
  std::optional<Study> study_;
  std::unique_ptr<Searcher> searcher_;
};

TEST(Changes, AGridRunsOnlyItsNewPoints) {
  ChangingSweep sweep("[params]\nx.choice = [1, 2, 3]");
  sweep.run();
  sweep.launch({"params.x={choice=[0, 3.0, 2, 7]}", "params.tag=new"});
  EXPECT_EQ(planned_configurations(sweep->config(), sweep.history()), 5);
  sweep.run();
  EXPECT_THAT(sweep.xs(), ElementsAre(1, 2, 3, 0, 7));
  sweep.launch({"params.x={choice=[7, 1]}"});
  sweep.run();
  EXPECT_EQ(sweep.history().size(), 5);
}

TEST(Changes, AnotherConstantMakesEveryPointNew) {
  ChangingSweep sweep("[params]\nx.choice = [1, 2]\nwidth = 8");
  sweep.run();
  sweep.launch({"params.width=16"});
  sweep.run();
  EXPECT_THAT(sweep.xs(), ElementsAre(1, 2, 1, 2));
  sweep.launch({"params.width={choice=[8, 16, 32]}"});
  sweep.run();
  EXPECT_THAT(sweep.xs(4), ElementsAre(1, 2));
}

// Whatever is added, changed or cut off and when, each point of each grid runs exactly once.
TEST(Changes, NoPointIsLostOrDoubledWhereverTheJournalIsCut) {
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    ChangingSweep sweep("[params]\nx.int = [0, 5]");
    std::multiset<double> added;
    int high = 5;
    for (int step = 0; step < 8; ++step) {
      const std::size_t before = sweep.journal.size();
      const auto action = random.below(3);
      if (action == 0) {
        sweep.add({"x=0"});
        added.insert(0);
        continue;
      }
      if (action == 1) sweep.launch({fmt::format("params.x={{int=[0, {}]}}", high += 2)});
      sweep.run(static_cast<int>(random.below(4)));
      if (random.below(2) == 0) continue;
      sweep.journal.resize(before + random.below(sweep.journal.size() - before + 1));
      sweep.launch();
    }
    sweep.run();
    const std::vector<double> xs = sweep.xs();
    for (int x = 1; x <= high; ++x) ASSERT_EQ(std::ranges::count(xs, x), 1) << seed << " " << x;
    // An added point from before a change stands for the grid's own.
    const auto zeros = static_cast<std::size_t>(std::ranges::count(xs, 0));
    ASSERT_TRUE(zeros == added.size() + 1 || (zeros == added.size() && zeros > 0)) << seed;
    ASSERT_EQ(std::ssize(xs), planned_configurations(sweep->config(), sweep.history())) << seed;
  }
}

TEST(Changes, EarlierTrialsTeachTheNewSearcher) {
  for (const std::string algorithm : {"gp", "tpe"}) {
    ChangingSweep sweep(
        "trials = 30\n[search]\nalgorithm = 'sobol'\n[params]\nx.uniform = [-50, 50]");
    sweep.run();
    sweep.launch({"search.algorithm=" + algorithm, "sweep.trials=35", "params.y={uniform=[0, 1]}",
                  "params.x={uniform=[-30, 60]}"});
    sweep.run();
    const auto is_near = [](double x) { return std::abs(x - 3) < 10; };
    EXPECT_GE(std::ranges::count_if(sweep.xs(30), is_near), 4) << algorithm;
  }
}

TEST(Changes, TrialsBeyondANarrowedRangeDoNotTeach) {
  ChangingSweep sweep("trials = 9\n[search]\nalgorithm = 'grid'\n[params]\nx.int = [0, 8]");
  sweep.run();
  // Taken for the nearer end, trial 8 would make 9 look tried.
  sweep.launch({"search.algorithm=tpe", "sweep.trials=20", "params.x={int=[9, 11]}"});
  sweep.run();
  EXPECT_THAT(sweep.xs(9), testing::UnorderedElementsAre(9, 10, 11));
}

TEST(Changes, TrialsWithACheckpointGoOnForMoreEpochs) {
  ChangingSweep sweep("epochs = 2\n[checkpoint]\nkeep = 2\n[params]\nx.choice = [0, 2, 3, 9]");
  sweep.run();
  sweep.launch({"sweep.epochs=5"});
  sweep.run(1);
  sweep.launch();
  sweep.run();
  EXPECT_THAT(sweep.epochs(), ElementsAre(2, 5, 5, 2));
  EXPECT_EQ(sweep.epochs_trained, 8 + 6);
  EXPECT_EQ(sweep.history().trials().count(TrialState::completed), 4);
}

TEST(Changes, RepeatsGoOnTogetherOrNotAtAll) {
  ChangingSweep sweep("epochs = 2\nrepeats = 2\n[params]\nx.choice = [3, 4]");
  sweep.run();
  sweep.launch({"sweep.epochs=3"});
  sweep.run();
  EXPECT_THAT(sweep.epochs(), ElementsAre(3, 3, 2, 2));
  EXPECT_THAT(sweep.objection({"sweep.epochs=4", "sweep.repeats=3"}), HasSubstr("mix repeats"));
}

TEST(Changes, TrialsThatWaitedForAPromotionGoOnUnderAnotherScheduler) {
  ChangingSweep sweep(
      "epochs = 4\n[scheduler]\nalgorithm = 'pbt'\nmutate = 'x'\nquantile = 0.01\n"
      "[params]\nx.int = [0, 3]");
  sweep.run(3);
  ASSERT_TRUE(sweep.history()[0].parked());
  sweep.launch({"scheduler={}"});
  sweep.run();
  EXPECT_THAT(sweep.epochs(), ElementsAre(4, 4, 4, 4));
}

TEST(Changes, EachRefusalHasItsReason) {
  ChangingSweep sweep("epochs = 3\n[params]\nx.int = [0, 1]");
  sweep.run();
  EXPECT_EQ(sweep.objection({"sweep.epochs=4", "scheduler.algorithm=asha", "params.y=1"}), "");
  EXPECT_THAT(sweep.objection({"sweep.epochs=2"}), HasSubstr("trained for longer"));
  EXPECT_THAT(sweep.objection({"sweep.seed=2"}), HasSubstr("seeds"));
  EXPECT_THAT(sweep.objection({"sweep.mode=max"}), HasSubstr("other rules"));
  EXPECT_THAT(sweep.objection({"trial.plugin=mlp", "params.y=1"}), HasSubstr("programs"));
  ChangingSweep folds("epochs = 3\nscore = 'mean'\n[params]\nx.int = [0, 1]");
  EXPECT_THAT(folds.objection({"sweep.epochs=4"}), HasSubstr("different folds"));
}

TEST(Changes, ViewsKeepWhatTheSpaceHasLost) {
  ChangingSweep sweep("[params]\nx.int = [0, 2]\nkind.choice = ['a', 'b']\nwidth = 8");
  sweep.run();
  sweep.launch({"params={x={int=[2, 4]}, width=16}"});
  std::vector<std::string> shown;
  for (const Parameter& parameter : config_for_views(sweep->config(), sweep.history()).space)
    shown.push_back(to_toml(declaration(parameter)));
  EXPECT_THAT(shown, ElementsAre(HasSubstr("[0, 4]"), HasSubstr("[16, 8]"), HasSubstr("\"b\"]")));
}

TEST(Additions, APointOvertakesTheSuggestionsInHand) {
  ChangingSweep sweep("[params]\nx.int = [0, 5]");
  sweep.run(2);
  sweep.add({"x=5"});
  sweep.add({"params.x=4"});
  sweep.run(3);
  sweep.launch();
  sweep.run();
  EXPECT_THAT(sweep.xs(), ElementsAre(0, 1, 5, 4, 2, 3, 4, 5));
}

TEST(Additions, TrialsLastThroughResumesAndStopAtTheEndOfAGrid) {
  ChangingSweep sweep("trials = 2\n[search]\nalgorithm = 'grid'\n[params]\nx.int = [0, 4]");
  sweep.add({}, 1);
  sweep.launch();
  sweep.run();
  EXPECT_EQ(sweep.history().size(), 3);
  sweep.add({}, 9);
  EXPECT_EQ(sweep.history().changes().added_trials(), 3);
  EXPECT_THROW(sweep.add({}, 1), Error);
  sweep.run();
  EXPECT_THAT(sweep.xs(), ElementsAre(0, 1, 2, 3, 4));
}

TEST(Additions, ASearcherThatLearnsDoesNotRepeatAnAddedPoint) {
  ChangingSweep sweep("trials = 9\n[params]\nx.int = [0, 3]");
  sweep.add({"x=1"});
  sweep.run();
  EXPECT_THAT(sweep.xs(), testing::UnorderedElementsAre(0, 1, 2, 3));
  EXPECT_EQ(sweep.xs()[0], 1);
}

class AskedSpaceTest : public testing::Test {
 protected:
  std::int64_t whole(const std::string& name, int low, int high) {
    space.ask(name, {1.0 * low, 1.0 * high, 1, true}, code);
    const auto value = static_cast<std::int64_t>(low + random.below(high - low + 1));
    asked.push_back({name, {value}});
    return value;
  }
  std::string pick(const std::string& name, const std::vector<Value>& options) {
    space.ask(name, {.choices = options}, code);
    asked.push_back({name, options[random.below(options.size())]});
    return to_plain_text(asked.back().value);
  }
  double real(const std::string& name, double high = 1) {
    space.ask(name, {0, high}, code);
    asked.push_back({name, {high * random.uniform()}});
    return *as_number(asked.back().value);
  }
  void call(int trials, const std::function<void()>& objective) {
    for (; trials > 0; --trials) {
      objective();
      space.learn(std::exchange(asked, {}));
    }
  }
  [[nodiscard]] const Parameter& named(const std::string& name) const {
    return *std::ranges::find(space.parameters(), name, &Parameter::name);
  }

  AskedSpace space;
  Params asked;
  Random random{1};
  int code = 0;
};

TEST_F(AskedSpaceTest, PredictsWhichTrialsAskAndThenStaysAsItIs) {
  const auto objective = [&] {
    whole("seed", 0, 200);
    const bool is_deep = pick("model", {{"tree"}, {"net"}, {"linear"}}) == "net";
    const bool is_sgd = pick("optimizer", {{"adam"}, {"sgd"}}) == "sgd";
    for (auto layer = is_deep ? whole("layers", 1, 4) : 0; layer > 0; --layer)
      real(fmt::format("dropout{}", layer));
    if (is_deep && is_sgd) real("momentum");
  };
  call(150, objective);
  const int version = space.version();
  for (int trial = 0; trial < 300; ++trial) {
    objective();
    for (const Parameter& parameter : space.parameters())
      ASSERT_EQ(parameter.active(asked), find_named(asked, parameter.name) != nullptr);
    space.learn(std::exchange(asked, {}));
  }
  EXPECT_EQ(space.version(), version);
  EXPECT_EQ(named("momentum").when.size(), 2);
}

TEST_F(AskedSpaceTest, LeavesAParameterUnconditionalIfNoChoiceExplainsIt) {
  call(100, [&] {
    whole("width", 1, 50);
    if (real("x") > 0.5) real("y");
  });
  EXPECT_TRUE(named("y").when.empty());
}

TEST_F(AskedSpaceTest, SpansTheRangesOfOneCodeAndFollowsAnEdit) {
  real("x", 5);
  real("x", 2);
  EXPECT_EQ(std::get<Range>(named("x").domain).high, 5);
  code = 1;
  real("x", 2);
  code = 0;  // A job that began before the edit.
  real("x", 5);
  EXPECT_EQ(std::get<Range>(named("x").domain).high, 2);
}

TEST(Significance, GivesWelchsMargin) {
  // Tables of Student's t give 2.306 for 8 degrees of freedom, and 2.776 for 4.
  const std::vector<TrialId> five(5);
  const RepeatSummary noisy{.scored = five, .score = {0, 1}};
  EXPECT_NEAR(noise_margin(noisy, noisy), 2.306 * std::sqrt(0.4), 1e-3);
  EXPECT_NEAR(noise_margin(noisy, {.scored = five, .score = {0, 0}}), 2.776 * std::sqrt(0.2), 1e-3);
  EXPECT_EQ(noise_margin({.scored = five, .score = {0, 0}}, {.scored = five, .score = {1, 0}}), 0);
}

}  // namespace
}  // namespace hpsweep

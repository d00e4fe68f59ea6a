// Median stopping, promotion, PBT and repeats, through a study.
#include <gtest/gtest.h>

#include <deque>

#include "sweep/history/repeats.hpp"
#include "sweep/policy/schedule/median.hpp"
#include "sweep/policy/schedule/pbt.hpp"
#include "sweep/study/configure.hpp"
#include "sweep/study/replay.hpp"
#include "sweep/study/study.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/inline_search.hpp"

namespace hpsweep {
namespace {

// Trains a model of one number on slots that take turns. `step` returns the epoch's loss.
class Bench {
 public:
  using Step = std::function<double(const Assignment&, int epoch, double& weight)>;

  Bench(const std::string& text, int slots, const Step& step) : study(read_stored_config(text)) {
    study.launch({.config = text});
    for (fill(slots); !runs_.empty(); fill(slots)) {
      Run run = runs_.front();
      runs_.pop_front();
      const TrialId trial = run.work.trial;
      const double loss = step(run.work, ++run.epoch, run.weight);
      const Decision decision = study.report(
          trial, {run.epoch, 1, {{"loss", loss}}, run.epoch == study.config().epochs, true}, false,
          0);
      if (decision.checkpoint.now) {
        const std::string file = std::to_string(files_.size());
        files_[file] = run.weight;
        study.saved(trial, {run.epoch, file}, 0);
      }
      if (decision.verdict == Verdict::proceed)
        runs_.push_back(run);
      else if (decision.verdict == Verdict::pause)
        study.paused(trial, 0);
      else
        study.returned(trial, 0);
    }
  }

  [[nodiscard]] std::vector<int> epochs() const {
    std::vector<int> counts(study.history().size());
    for (TrialId trial = 0; trial < study.history().size(); ++trial)
      counts[trial] = study.history()[trial].epochs();
    return counts;
  }
  [[nodiscard]] Winner best() const {
    return winner(study.history(), study.config().repeats).value();
  }

  InlineSearchStudy study;

 private:
  struct Run {
    Assignment work;
    int epoch = 0;
    double weight = 0;
  };
  void fill(int slots) {
    while (std::ssize(runs_) < slots) {
      const auto work = study.next(0, 0);
      if (!work) return;
      const auto& from = work->resume_from;
      runs_.push_back({*work, from ? from->epoch : 0, from ? files_.at(from->file) : 0});
    }
  }
  std::deque<Run> runs_;
  std::map<std::string, double> files_;
};

std::string bench_config(const std::string& sweep, const std::string& rest) {
  return "[trial]\nplugin = 'synthetic'\n[sweep]\ndirectory = '/x'\nname = 'x'\nmetric = 'loss'\n" +
         sweep + "\n" + rest;
}

double param_of(const Assignment& work, const char* name) {
  return *as_number(*find_named(work.params, name));
}

double constant_loss(const Assignment& work, int /*epoch*/, double& /*weight*/) {
  return param_of(work, "x");
}

TEST(Median, ComparesTheBestLossWithTheOthersAverages) {
  MedianStopping median(2);
  const std::vector<std::vector<double>> peers{{0, 2, 4}, {0, 4, 6}, {0, INFINITY, 0}, {0, 8, 10}};
  for (TrialId trial = 0; trial < 4; ++trial) {
    EXPECT_EQ(median.judge(9, {2, 1e9}), Verdict::proceed) << "too few peers";
    for (int epoch = 1; epoch <= 3; ++epoch)
      median.observe(trial, {epoch, peers[trial][epoch - 1]});
  }
  EXPECT_EQ(median.judge(9, {1, INFINITY}), Verdict::proceed);
  EXPECT_EQ(median.judge(9, {3, 5}), Verdict::proceed);
  EXPECT_EQ(median.judge(9, {3, 5.1}), Verdict::stop);
  median.observe(9, {1, 5});
  EXPECT_EQ(median.judge(9, {3, 100}), Verdict::proceed);
  EXPECT_EQ(median.judge(9, {3, INFINITY}), Verdict::stop);
}

TEST(Promotion, TakesUpPausedTrialsAsTheirRungsFill) {
  const std::string scheduler =
      "[scheduler]\nalgorithm = 'asha'\nreduction = 2\npromote = true\n[params]\nx.choice = ";
  // The fourth trial gives the first rung a second place, which goes to 45, and that one to 40.
  const Bench lowest(
      bench_config("mode = 'min'\nepochs = 8", scheduler + "[40, 60, 50, 45, 20, 44]"), 1,
      constant_loss);
  EXPECT_EQ(lowest.epochs(), (std::vector{4, 1, 1, 2, 8, 2}));
  EXPECT_EQ(lowest.study.history().trials().count(TrialState::stopped), 5);
  const Bench highest(
      bench_config("mode = 'max'\nepochs = 8", scheduler + "[60, 40, 50, 55, 80, 56]"), 1,
      constant_loss);
  EXPECT_EQ(highest.epochs(), lowest.epochs());
  const Bench tied(
      bench_config("mode = 'min'\nepochs = 2", scheduler + "[0, 1, 2, 3]"), 1,
      [](const Assignment& work, int, double&) { return work.trial == 0 ? NAN : 1.0; });
  EXPECT_EQ(tied.epochs(), (std::vector{1, 2, 1, 1}));
}

// The best rate falls a hundredfold in 40 epochs, and progress is made only near it.
double moving_target(const Assignment& work, int epoch, double& weight) {
  const double best = 0.1 * std::pow(0.01, epoch / 40.0);
  return -(weight += std::exp(-std::pow(std::log(param_of(work, "lr") / best), 2)));
}

std::string rate_config(int seed, const std::string& scheduler) {
  return bench_config(fmt::format("mode = 'min'\nepochs = 40\ntrials = 8\nseed = {}", seed),
                      "[params]\nlr.loguniform = [1e-4, 1]\nwidth.int = [1, "
                      "1000]\n[search]\nalgorithm = 'random'\n[scheduler]\n" +
                          scheduler);
}

TEST(Pbt, BeatsRandomSearchWhenTheBestRateMoves) {
  for (const int slots : {1, 3, 8, 12}) {
    double gain = 0;
    for (int seed = 0; seed < 10; ++seed) {
      const Bench pbt(rate_config(seed, "algorithm = 'pbt'"), slots, moving_target);
      const Bench random(rate_config(seed, ""), slots, moving_target);
      ASSERT_EQ(pbt.epochs(), random.epochs());
      gain += *pbt.best().score / *random.best().score / 10;
    }
    EXPECT_GT(gain, 1.4) << slots << " slots";
  }
}

TEST(Pbt, AReplayReachesTheWinnersWeights) {
  const auto step = [](const Assignment& work, int, double& weight) {
    return weight = 0.9 * weight + std::abs(std::log(param_of(work, "lr") / 0.01));
  };
  for (const int slots : {1, 3, 8}) {
    const Bench pbt(rate_config(slots, "algorithm = 'pbt'\ninterval = 3"), slots, step);
    const History& history = pbt.study.history();
    for (TrialId trial = 0; trial < history.size(); ++trial) {
      const Bench again(replay_config(history, trial, "/x/replay"), 1, step);
      EXPECT_EQ(again.best().score, history[trial].score);
      EXPECT_EQ(again.best().params, history[trial].params);
    }
    EXPECT_GT(history.checkpoints().copies().size(), 8U);
  }
}

TEST(Pbt, MutationsStayInRangeAndOnTheirStep) {
  const Space space = config_of(R"(trials = 2
    [params]
    n.int = [1, 8]
    lr.loguniform = [1e-3, 1e-2]
    decay.uniform = [0, 1]
    drop = { uniform = [0.0, 0.5], step = 0.1 }
    opt.choice = ['adam', 'adamw', 'sgd']
    momentum = { uniform = [0, 1], when.opt = 'sgd' }
    width.int = [1, 100])")
                          .space;
  const Pbt pbt(space, 0, {.resample = 0, .mutate = {"n", "lr", "decay", "drop", "opt"}});
  Random random(0);
  Params params{{"n", {std::int64_t{1}}}, {"lr", {1e-2}},    {"decay", {0.0}},
                {"drop", {0.0}},          {"opt", {"adam"}}, {"width", {std::int64_t{7}}}};
  std::map<std::string, std::set<std::string>> seen;
  for (int round = 0; round < 500; ++round) {
    params = pbt.mutated(params, random);
    for (const Parameter& parameter : space) {
      const Value* value = find_named(params, parameter.name);
      ASSERT_EQ(value != nullptr, parameter.active(params));
      ASSERT_TRUE(!value || parameter.can_take(*value)) << parameter.name;
      if (value) seen[parameter.name].insert(to_toml(*value));
    }
  }
  EXPECT_EQ(seen["n"].size() + seen["drop"].size() + seen["opt"].size() + seen["width"].size(),
            8U + 6 + 3 + 1);
  EXPECT_GT(seen["decay"].size(), 10U);
}

TEST(Repeats, TheWinnerGoesByItsMeanAndKeepsItsWeights) {
  std::map<int, std::set<std::uint64_t>> seeds;
  const Bench bench(bench_config("mode = 'min'\nepochs = 1\nrepeats = 3",
                                 "[params]\nx.choice = [0, 1, 2]\n[checkpoint]\nkeep = 1"),
                    4, [&](const Assignment& work, int, double&) {
                      seeds[work.trial % 3].insert(work.seed);
                      return std::array<double, 9>{0, 9, 9, 4, 3, 5, 1, NAN, 1}[work.trial];
                    });
  const Winner won = bench.best();
  EXPECT_EQ(std::tuple(won.trial, *won.score, won.repeats->score.deviation),
            std::tuple(4, 4.0, 1.0));
  EXPECT_NE(bench.study.history()[4].scored_checkpoint(), nullptr);
  EXPECT_EQ(seeds[0].size() + seeds[1].size() + seeds[2].size(), 3U);
  EXPECT_NE(seeds[0], seeds[1]);
}

}  // namespace
}  // namespace hpsweep

// The search space, and the two searchers that do no more than walk or sample it.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "sweep/policy/search/searcher.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

Parameter parameter(const std::string& declaration) {
  return config_of("trials = 1\n[search]\nalgorithm = 'random'\n[params]\nx = " + declaration)
      .space[0];
}

// The values of each trial, as in "1a 1b 2a".
std::string points(const Config& config) {
  const auto searcher = config.make_searcher();
  std::string text;
  for (TrialId trial = 0; trial < config.trials; ++trial) {
    if (trial > 0) text += ' ';
    const Params params = searcher->suggest(trial).value();
    for (const Value::Entry& entry : params) text += to_plain_text(entry.value);
  }
  return text;
}

TEST(Space, ListsSteppedValuesWithoutRoundingErrors) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"{ uniform = [0, 0.5], step = 0.1 }", "[0.0, 0.1, 0.2, 0.3, 0.4, 0.5]"},
      {"{ uniform = [-0.3, 0.3], step = 0.1 }", "[-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3]"},
      {"{ uniform = [0, 1], step = 0.4 }", "[0.0, 0.4, 0.8]"},
      {"{ uniform = [1e-9, 3e-9], step = 1e-9 }", "[1e-09, 2e-09, 3e-09]"},
      {"{ uniform = [2, 2] }", "[2.0]"},
      {"{ int = [-1, 1] }", "[-1, 0, 1]"},
      {"{ int = [32, 100], step = 32 }", "[32, 64, 96]"},
      {"{ logint = [1, 3] }", "[1, 2, 3]"},
      {"{ choice = [true, 'a', [1]] }", R"([true, "a", [1]])"}};
  for (const auto& [declaration, expected] : cases) {
    const Parameter x = parameter(declaration);
    Value::List values;
    for (std::uint64_t index = 0; index < x.size(); ++index) values.push_back(x.at(index));
    EXPECT_EQ(to_toml({values}), expected);
    EXPECT_TRUE(x.from_unit(0) == values.front()) << declaration;
    EXPECT_TRUE(x.from_unit(std::nextafter(1.0, 0.0)) == values.back()) << declaration;
    for (const Value& value : values) EXPECT_TRUE(x.can_take(value)) << declaration;
    EXPECT_FALSE(x.can_take({0.55}) || x.can_take({100})) << declaration;
  }
}

TEST(Space, DrawsWithTheDeclaredDistribution) {
  struct Case {
    const char* declaration;
    double up_to, share;
  };
  for (const auto& [declaration, up_to, share] :
       {Case{"{ uniform = [-1, 3] }", 0, 0.25}, Case{"{ loguniform = [1e-4, 1] }", 1e-3, 0.25},
        Case{"{ int = [1, 5] }", 1, 0.2}, Case{"{ int = [1, 5] }", 4, 0.8},
        Case{"{ logint = [1, 40] }", 4, 0.5}, Case{"{ choice = [1, 2, 3, 4] }", 3, 0.75},
        Case{"{ uniform = [0, 1], step = 0.25 }", 0, 0.2},
        Case{"{ uniform = [-1e308, 1e308] }", 0, 0.5}}) {
    const Space space{{parameter(declaration)}};
    constexpr int draws = 4000;
    double below = 0;
    for (int draw = 0; draw < draws; ++draw) {
      const Value value = sample(space, Random(draw)).at(0).value;
      ASSERT_TRUE(space[0].can_take(value)) << declaration << " gave " << to_toml(value);
      below += as_number(value) <= up_to ? 1 : 0;
    }
    EXPECT_NEAR(below / draws, share, 0.03) << declaration;
  }
}

TEST(Grid, VariesTheParameterWrittenLastFastest) {
  EXPECT_EQ(points(config_of("[params]\nz.int = [1, 2]\nk = '-'\na.choice = ['a', 'b', 'c']")),
            "1-a 1-b 1-c 2-a 2-b 2-c");
  EXPECT_EQ(points(config_of("[params]\nn.a.int = [0, 1]\nb.int = [2, 3]\nn.c.int = [4, 5]")),
            "024 025 034 035 124 125 134 135");
}

TEST(Grid, IsCutShortByTrialsButNeverRepeats) {
  const std::string grid = "[search]\nalgorithm = 'grid'\n[params]\nx.int = [1, 3]";
  EXPECT_EQ(points(config_of(grid, {"sweep.trials=2"})), "1 2");
  EXPECT_EQ(points(config_of(grid, {"sweep.trials=9"})), "1 2 3");
}

TEST(Grid, GivesAnInactiveParameterNoPoints) {
  EXPECT_EQ(points(config_of(R"([params]
    nesterov = { choice = ["y", "n"], when = { momentum = 2 } }
    momentum = { int = [1, 2], when = { optimizer = "s" } }
    optimizer = { choice = ["a", "s"] }
    last = { choice = ["+", "-"] })")),
            "a+ a- s1+ s1- s2y+ s2y- s2n+ s2n-");
}

TEST(Grid, IsNeverListedWhole) {
  std::string text = "trials = 1000\n[search]\nalgorithm = 'grid'\n[params]\n";
  for (int i = 0; i < 100; ++i) text += fmt::format("p{}.int = [0, 1000000000]\n", i);
  const Config config = config_of(text);
  EXPECT_EQ(config.trials, 1000);
  EXPECT_EQ(to_toml(config.make_searcher()->suggest(999).value().back().value), "999");
}

TEST(Grid, HoldsExactlyWhatSamplingCanDraw) {
  for (int seed = 0; seed < 50; ++seed) {
    Random random(seed);
    std::string text = "[params]\np0.int = [0, 2]\n";
    for (int i = 1; i < 4; ++i) {
      const auto high = 1 + random.below(2), parent = random.below(i), value = random.below(3);
      const std::string when = fmt::format(", when = {{ p{} = {} }}", parent, value);
      text += fmt::format("p{} = {{ int = [0, {}]{} }}\n", i, high, value < 2 ? when : "");
    }
    const Config config = config_of(text);
    const auto grid = config.make_searcher();
    std::set<std::string> walked, drawn;
    for (TrialId trial = 0; trial < config.trials; ++trial) {
      ASSERT_TRUE(walked.insert(to_toml({grid->suggest(trial).value()})).second) << text;
    }
    for (int i = 0; i < 1500; ++i) drawn.insert(to_toml({sample(config.space, random.fork(i))}));
    ASSERT_TRUE(walked == drawn) << text;
  }
}

TEST(RandomSearch, DependsOnTheSeedAndTheTrialAlone) {
  const std::string head = "trials = 50\n[search]\nalgorithm = 'random'\n[params]\n";
  const std::string a = "a.uniform = [0, 1]\n", b = "b.uniform = [0, 1]\n";
  const auto in_turn = config_of(head + a + b).make_searcher();
  std::set<std::string> values;
  for (TrialId trial = 0; trial < 50; ++trial) {
    const Value params{in_turn->suggest(trial).value()};
    EXPECT_TRUE(params == Value{config_of(head + b + a).make_searcher()->suggest(trial).value()});
    const Params reseeded =
        config_of("seed = 1\n" + head + a).make_searcher()->suggest(trial).value();
    values.insert(to_toml(reseeded[0].value));
    for (const Value::Entry& entry : *as<Params>(params)) values.insert(to_toml(entry.value));
  }
  EXPECT_EQ(values.size(), 150);
}

}  // namespace
}  // namespace hpsweep

#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "core/base/text.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/policy/search/searcher.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace params_test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string refusal(const std::string& text) {
  try {
    config_of(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

// The points of a sweep in which every trial scores its own number, read from the stored config.
std::vector<Params> points_of(const std::string& text) {
  Document document = document_of(preamble + text);
  const Config config =
      read_stored_config(stored_text(document, read_config(document, "/p/c.toml")));
  const auto searcher = config.make_searcher();
  std::vector<Params> points;
  for (TrialId trial = 0; trial < config.trials; ++trial) {
    points.push_back(searcher->suggest(trial).value());
    TrialRecord record{.id = trial, .params = points.back()};
    searcher->observe(record);
    record.state = TrialState::completed;
    record.score = trial;
    searcher->observe(record);
  }
  return points;
}

std::vector<std::string> texts_of(const std::string& text) {
  std::vector<std::string> texts;
  for (const Params& point : points_of(text)) {
    std::vector<std::string> values;
    for (const Value::Entry& entry : point) values.push_back(to_plain_text(entry.value));
    texts.push_back(join(values, " "));
  }
  return texts;
}

const std::string constants = R"([params]
n = 7
x = 2.5
on = true
name = "sgd"
limit = None
batch-size = 32
model.depth = 3
max = 5
)";

// The right-hand sides are what Python gives.
TEST(Expression, CalculatesAsPythonDoes) {
  for (const auto& [formula, expected] : std::vector<std::pair<std::string, std::string>>{
           {"4 * n", "28"},
           {"n / 7", "1.0"},
           {"n // 2", "3"},
           {"-n // 2", "-4"},
           {"-n % 3", "2"},
           {"2 * n % 4", "2"},
           {"1 // 0.1", "9.0"},
           {"x * 2", "5.0"},
           {"round(x)", "2"},
           {"round(4 * x) / 2", "5.0"},
           {"int(-x) + ceil(x) * floor(x)", "4"},
           {"2 ** model.depth", "8"},
           {"2 ** 3 ** 2", "512"},
           {"-2 ** 2", "-4"},
           {"10 ** -n", "1e-07"},
           {"1e-3 * 1_000", "1.0"},
           {"floor(log2(2 ** 29))", "29"},
           {"log(exp(1)) + log10(100) + sqrt(4) + abs(-1)", "6.0"},
           {"max(n, max, 2) - min(n, 1)", "6"},
           {"batch-size - 1", "31"},
           {"n > 3 and x <= 2", "false"},
           {"n > 3 or x <= 2 and n == 0", "true"},
           {"(n > 3) * 2", "2"},
           {"on == false", "false"},
           {"x > 1 ? 64 : 32", "64"},
           {"x > 9 ? 1 : n > 3 ? 2 : 3", "2"},
           {"name == 'sgd' ? x : 0.1", "2.5"},
           {"'sgd' != name", "false"},
           {"name == name and limit != name", "true"},
           {"2 ^ -1 * 4", "2"},
           {"n - -n - +1 - 1", "12"},
           {"84 / n / 2", "6.0"},
           {"-on", "-1"},
           {"min(n, x, 9) * 2", "5.0"},
           {"max(on ? 1 : 2, 0)", "1"},
           {"on ? on ? 1 : 2 : x", "1.0"},
           {"on && n < 3 || (n > 3) == on", "true"},
           {"2*(n+.5)", "15.0"},
           {"limit == None ? 0 : limit + 1", "0"}}) {
    const Params point = points_of(constants + "y = { expr = \"" + formula + "\" }").at(0);
    ASSERT_EQ(point.back().name, "y") << formula;
    EXPECT_EQ(to_toml(point.back().value), expected) << formula;
  }
}

TEST(Expression, IsRefusedWithItsLineAndWhatToWrite) {
  for (const auto& [formula, remedy] : std::vector<std::pair<std::string, std::string>>{
           {"model.dept * 2", "did you mean model.depth?"},
           {"math.sqrt(n)", "did you mean sqrt?"},
           {"", "unfinished"},
           {"n +", "unfinished"},
           {"n x", "one operator"},
           {"n * * 2", "one operator"},
           {"(n", "never closed"},
           {"n)", "no ( before"},
           {"n = 2", "compare with =="},
           {"0,5 * n", "decimals with a point"},
           {"2n", "* to multiply"},
           {"1 < n < 5", "a < b and b < c"},
           {"1 if on else 2", "condition ? a : b"},
           {"on ? 1", "condition ? a : b"},
           {"round(x, 2)", "give it one"},
           {"name + 1", "compare it with =="},
           {"name == 'sgd", "never closed"},
           {"min()", "no argument"},
           {"(n + )", "value is missing"},
           {"max(n 1)", "one operator"},
           {"n : 1", "condition ? a : b"},
           {"not on", "== false"},
           {"n in (1, 2)", "join the comparisons"},
           {"name", "compare it with =="},
           {"name < 'x'", "compare it with =="},
           {"n + 1 == None", "calculates with None"},
           {"n & 1", "unknown sign &"},
           {"y + 1", "cycle of expr (y -> y)"},
           {"1 / (n - 7)", "is inf at { n = 7 }"},
           {std::string(1001, '('), "limit of 1,000"}}) {
    EXPECT_THAT(refusal(constants + "y = { expr = \"" + formula + "\" }"),
                AllOf(HasSubstr("c.toml:14: params.y"), HasSubstr(remedy)));
  }
  const std::string rules =
      "[params]\no = { choice = ['sgd', 'adam'] }\n[search]\nrequire = [\n\"o != 'sgd'\",\n";
  EXPECT_THAT(refusal(rules + "\"o != 'sdg'\"]"),
              AllOf(HasSubstr("c.toml:10: search.require"), HasSubstr("never has that value")));
  EXPECT_THAT(refusal(rules + "'4 % 2']"), HasSubstr("is not a condition"));
  EXPECT_THAT(refusal(rules + "\"o != 'adam'\"]"), HasSubstr("is not met by any"));
}

TEST(Expression, MayNestAsDeeplyAsItsLengthAllows) {
  for (const std::string& formula :
       {std::string(998, '-') + "n", std::string(499, '(') + "n" + std::string(499, ')')})
    EXPECT_THAT(texts_of("[params]\nn = 7\ny = { expr = '" + formula + "' }"), ElementsAre("7 7"));
}

TEST(Expression, MayBeEvaluatedOnSeveralThreads) {
  const Space space =
      config_of("[params]\nn = 1\ny = { expr = 'max(n, 0) * (n + 1) - n * n' }").space;
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::int64_t n = 0; n < 4; ++n) {
    threads.emplace_back([&wrong, space, n] {
      for (int i = 0; i < 20'000; ++i)
        wrong += space.with_derived({{"n", {n}}}).back().value != Value{n};
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(Derived, FollowsItsInputsWhateverTheirOrderAndIsAbsentWithoutThem) {
  EXPECT_THAT(texts_of(R"([params]
d = { expr = "c + 1" }
c = { expr = "a * 10" }
a = { choice = [1, 2] }
b = { choice = [5], when = { a = 2 } }
e = { expr = "b + 1" }
f = { expr = "a == 2 ? b : 0" }
g = { expr = "9", when = { a = 1 } })"),
              ElementsAre("1 10 11 0 9", "2 5 20 21 6 5"));
}

TEST(Derived, LeavesANamespaceWithTheSameKeysAlone) {
  EXPECT_THAT(texts_of("[params]\na = { expr = 'x + y', k = 1 }\nb = { normal = true }"),
              ElementsAre("x + y 1 true"));
}

const std::string heads = R"([params]
width = { int = [2, 6] }
heads = { int = [2, 3] }
each = { expr = "width // heads" }
[search]
require = ["width % heads == 0", "each < 3"]
)";

TEST(Require, TakesPointsOutOfAGridAndOutOfItsCount) {
  EXPECT_THAT(texts_of(heads), ElementsAre("2 2 1", "3 3 1", "4 2 2", "6 3 2"));
  EXPECT_THAT(texts_of("trials = 2\n" + heads + "algorithm = 'grid'"),
              ElementsAre("2 2 1", "3 3 1"));
}

TEST(Require, HoldsUnderEverySearcher) {
  for (const std::string algorithm : {"random", "sobol", "tpe", "cmaes"}) {
    const auto points = points_of(
        "trials = 40\n[params]\na = { uniform = [0, 1] }\nb = { uniform = [0, 1] }\n"
        "sum = { expr = 'a + b' }\n[search]\nrequire = 'sum < 0.5'\nalgorithm = '" +
        algorithm + "'");
    std::set<double> sums;
    for (const Params& point : points) {
      const double sum = *as<double>(point[0].value) + *as<double>(point[1].value);
      EXPECT_EQ(point[2].value, Value{sum});
      sums.insert(sum);
    }
    EXPECT_LT(*sums.rbegin(), 0.5) << algorithm;
    EXPECT_EQ(sums.size(), 40U) << algorithm;
  }
}

TEST(Require, ChecksGivenPointsAndCompletesThem) {
  EXPECT_THAT(texts_of("trials = 2\n" + heads +
                       "algorithm = 'random'\npoints = [{ width = 6 }, { width = 4 }]"),
              ElementsAre("6 3 2", "4 2 2"));
  EXPECT_THAT(refusal(heads + "points = [{ width = 5, heads = 2 }]"),
              HasSubstr("point 1: it breaks the requirement width % heads == 0"));
  EXPECT_THAT(refusal(heads + "points = [{ width = 5 }]"), HasSubstr("breaks the requirement"));
  EXPECT_THAT(refusal(heads + "points = [{ each = 1 }]"), HasSubstr("each is derived"));
  EXPECT_THAT(
      refusal("trials = 5\n[params]\na = { uniform = [0, 1] }\n[search]\nrequire = 'a == 0.5'"),
      HasSubstr("any of 10,000"));
  EXPECT_THAT(refusal("[params]\na = { int = [0, 1000000] }\n[search]\nrequire = 'a < 5'"),
              HasSubstr("1 million"));
}

TEST(Guess, IsTriedFirstAndOnlyOnceInAGrid) {
  EXPECT_THAT(texts_of("[params]\na = { int = [1, 3], guess = 2.0 }\nb = { choice = ['x', 'y'] }"),
              ElementsAre("2 x", "1 x", "1 y", "2 y", "3 x", "3 y"));
  EXPECT_THAT(texts_of(R"(trials = 2
[params]
o = { choice = ["adam", "sgd"] }
m = { uniform = [0, 1], guess = 0.9, when = { o = "sgd" } }
w = { uniform = [0, 4] }
[search]
points = [{ o = "adam", w = 1 }])"),
              ElementsAre("sgd 0.9 2.0", "adam 1.0"));
}

TEST(Guess, MustBeInTheSpace) {
  EXPECT_THAT(refusal("[params]\na = { int = [1, 3], guess = 4 }"),
              HasSubstr("c.toml:6: params.a has guess = 4"));
  EXPECT_THAT(refusal("[params]\na = { int = [1, 3], guess = 3 }\n[search]\nrequire = 'a < 3'"),
              HasSubstr("c.toml:6: the guess breaks the requirement a < 3"));
}

TEST(None, IsAValueWhereverOneMayStand) {
  EXPECT_THAT(texts_of(R"([params]
a = { choice = [None, 3, "None, null]"] }  # a = None
b = { choice = [[null, 1]], when = { a = None } }
c = { none = true })"),
              ElementsAre("None [null, 1] None", "3 None", "None, null] None"));
  const std::string text = "[params]\na = { choice = [None, 3] }\nb = 'x'";
  const Space space = config_of(text, {"params.a=None", "params.b=None"}).space;
  EXPECT_TRUE(is_none(space[0].at(0)));
  EXPECT_EQ(space[1].at(0), Value{"None"});
}

TEST(Normal, DrawsWithItsMeanAndDeviation) {
  const auto points = points_of(
      "trials = 4000\n[params]\na = { normal = [3, 2] }\nb = { lognormal = [-7, 0.5] "
      "}\n[search]\nalgorithm = 'sobol'");
  for (const auto& [column, mean, deviation] : {std::tuple(0, 3.0, 2.0), {1, -7.0, 0.5}}) {
    double sum = 0, squares = 0, within_one = 0;
    for (const Params& point : points) {
      const double drawn = *as<double>(point[column].value);
      const double z = ((column == 1 ? std::log(drawn) : drawn) - mean) / deviation;
      sum += z;
      squares += z * z;
      within_one += std::abs(z) < 1 ? 1 : 0;
    }
    EXPECT_NEAR(sum / 4000, 0, 0.01);
    EXPECT_NEAR(squares / 4000, 1, 0.01);
    EXPECT_NEAR(within_one / 4000, 0.6827, 0.01);
  }
  const Parameter parameter =
      config_of("trials = 1\n[params]\nb = { lognormal = [-7, 0.5] }").space[0];
  for (const double unit : {0.0, 0.1, 0.5, 0.999, 1.0})
    EXPECT_NEAR(parameter.to_unit(parameter.from_unit(unit)), unit, 1e-9);
  for (const std::string wrong :
       {"normal = [0, 0]", "normal = [0]", "normal = ['a', 1]", "lognormal = [1000, 1]"})
    EXPECT_THAT(refusal("[params]\na = { " + wrong + " }"), HasSubstr("[mean, deviation]"));
}

TEST(ForeignRanges, AreRefusedWithOurForms) {
  for (const std::string written :
       {"{ distribution = 'log_uniform_values', min = 1e-4, max = 0.1 }",
        "{ distribution = 'normal', mu = 0, sigma = 1 }",
        "{ distribution = 'categorical', values = [1, 2] }",
        "{ low = 0.001, high = 1, log = true }", "{ lower = 0.0, upper = 1.0 }",
        "{ _type = 'loguniform', _value = [0.1, 1] }", "{ type = 'range', bounds = [0.1, 1] }",
        "{ unifrom = [0, 1] }", "{ grid_search = [1, 2] }", "{ Float = [0, 1], step = 0.5 }",
        "{ reciprocal = [0.1, 1], guess = 0.5 }", "'tune.loguniform(1e-4, 0.1)'",
        "'tune.grid_search([1, 2])'", "\"trial.suggest_float('lr', 1e-4, 0.1, log=True)\"",
        "'IntDistribution(1, 4)'", "'tag(log, interval(1e-4, 0.1))'", "'range(1, 4)'"}) {
    EXPECT_THAT(refusal("[params]\nlr = " + written),
                AllOf(HasSubstr("c.toml:6: params.lr looks like a range"), HasSubstr("loguniform")))
        << written;
  }
  EXPECT_THAT(refusal("[params.lr]\nvalues = [1, 2]"), HasSubstr(R"(as in "lr.values" = [1, 2])"));
  EXPECT_THAT(refusal("[params]\nlr = tune.loguniform(1e-4, 0.1)"), HasSubstr("{ loguniform ="));
}

TEST(ForeignRanges, AreNotSeenInPlainConstantsNorInTheRemedies) {
  EXPECT_THAT(texts_of(R"toml([params]
"clip.min" = 0
"clip.max" = 1
adam.betas = [0.9, 0.99]
init = { type = "normal", std = 0.02 }
hidden = "128,64"
layer = "Linear(8, 4)"
prior = { choice = ["uniform(0, 1)"] }
bound = { min = { choice = [2] }, max = 3 })toml"),
              ElementsAre("0 1 [0.9, 0.99] normal 0.02 128,64 Linear(8, 4) uniform(0, 1) 2 3"));
  EXPECT_EQ(config_of("", {R"(params.hidden="128,64")"}).space[0].at(0), Value{"128,64"});
}

TEST(ForeignRanges, StayConstantsInAStoredConfigButNotInItsOverrides) {
  Document document = document_of(preamble + "[params]\ninit = 'uniform(0, 1)'");
  EXPECT_EQ(read_config(document, {}).space[0].at(0), Value{"uniform(0, 1)"});
  document.override_with("params.init=uniform(0, 2)");
  EXPECT_THROW(read_config(document, {}), Error);
}

}  // namespace params_test
}  // namespace hpsweep

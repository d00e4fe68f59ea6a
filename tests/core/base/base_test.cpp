#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/fields.hpp"
#include "core/base/random.hpp"
#include "core/base/text.hpp"
#include "core/base/value.hpp"

namespace hpsweep {
namespace {

TEST(Duration, ReadsSecondsUnitsAndSlurmTimes) {
  const std::vector<std::pair<std::string, double>> cases{
      {"90", 90},       {"90s", 90},          {"1h30m", 5400},        {"1H 30 min", 5400},
      {"1.5h", 5400},   {"500ms", 0.5},       {"2 days", 172800},     {"1e3", 1000},
      {"10:30", 630},   {"36:00:00", 129600}, {"1-12:00:00", 129600}, {"1-12", 129600},
      {"1-0:30", 88200}};
  for (const auto& [text, seconds] : cases) EXPECT_EQ(parse_duration(text), seconds) << text;
}

TEST(Duration, RefusesWhatIsNoDuration) {
  for (const char* text :
       {"", "-5", "-5s", "h", "1h30", "nan", "inf", "infs", "1:2:3:4", "1x", "1-"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Duration, ABareSlurmTimeIsMinutes) { EXPECT_EQ(parse_slurm_time("3"), 180); }

TEST(Duration, PrintsTheTwoLargestUnits) {
  EXPECT_EQ(duration_text(-0.0), "0s");
  EXPECT_EQ(duration_text(0.44), "0.4s");
  EXPECT_EQ(duration_text(59.7), "1m");
  EXPECT_EQ(duration_text(1800), "30m");
  EXPECT_EQ(duration_text(5410), "1h30m");
  EXPECT_EQ(duration_text(3 * 86400 + 7200), "3d2h");
}

TEST(Text, FoldsNumbersIntoRanges) { EXPECT_EQ(ranges_text({8, 1, 0, 2, 2, 5}), "0-2,5,8"); }

TEST(Text, CountsWithSeparatorsAndPlurals) {
  EXPECT_EQ(count_of(1, "rank"), "1 rank");
  EXPECT_EQ(count_of(10000000, "trial"), "10,000,000 trials");
}

TEST(Text, FindsTheWordThatWasMeant) {
  const std::vector<std::string> keys{"metric", "mode", "epochs"};
  EXPECT_EQ(nearest_word("metirc", keys), "metric");
  EXPECT_EQ(nearest_word("max_epochs", keys), "epochs");
  EXPECT_FALSE(nearest_word("banana", keys));
}

TEST(Text, FirstLineIsPrintableUtf8) {
  EXPECT_EQ(first_line("\n a\x1b\xff\nb", 80), "a \xef\xbf\xbd");
  EXPECT_EQ(first_line("a\xc3\xa9z", 2), "a...");
}

TEST(Text, QuotesForAShell) {
  EXPECT_EQ(shell_quote("a/b.toml"), "a/b.toml");
  EXPECT_EQ(shell_quote("it's $x"), "'it'\\''s $x'");
}

TEST(Value, NumbersCompareByValue) {
  EXPECT_TRUE(Value{1e3} == Value{1000});
  EXPECT_FALSE(Value{true} == Value{1});
  EXPECT_FALSE(Value{0.5} == Value{"0.5"});
}

TEST(Value, WritesTomlAndJson) {
  const Value value{Value::Table{{"a.b", {1.0}}, {"c", {Value::List{{"x\"\n"}, {HUGE_VAL}}}}}};
  EXPECT_EQ(to_toml(value), R"({ "a.b" = 1.0, c = ["x\"\n", inf] })");
  EXPECT_EQ(to_json(value), R"({"a.b": 1.0, "c": ["x\"\n", Infinity]})");
}

struct Sample {
  std::string text;
  std::optional<double> number;
  Params params;
  void fields(auto& visit) { visit(text, number, params); }
};

TEST(Fields, AnyTextAndNumberSurviveOnOneLine) {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    Sample sample{.number =
                      std::ldexp(random.uniform(), static_cast<int>(random.below(200)) - 100)};
    for (auto left = random.below(8); left > 0; --left)
      sample.text += "\t\n\\nt\0"[random.below(6)];
    sample.params = {{sample.text, {Value::List{{sample.text}, {std::nan("")}, {false}}}}};
    const std::string line = encode(sample);
    ASSERT_EQ(line.find('\n'), std::string::npos);
    const auto back = decode<Sample>(line);
    ASSERT_EQ(back.text, sample.text);
    ASSERT_EQ(back.number, sample.number);
    ASSERT_TRUE(back.params == sample.params);
  }
}

TEST(Fields, RefusesALineOfAnotherShape) {
  for (const char* line : {"a", "a\t0\t0\textra", "a\t0\t99999999999", "a\\\t0\t0", "a\t1\tx\t0"}) {
    EXPECT_THROW(decode<Sample>(line), Error) << line;
  }
}

TEST(Random, IsSplitMix64) { EXPECT_EQ(Random(1234567).next(), 6457827717110365317U); }

}  // namespace
}  // namespace hpsweep

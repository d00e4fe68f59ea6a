#include <gtest/gtest.h>

#include "core/base/text.hpp"
#include "sweep/config/params.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/study/configure.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/memory_reader.hpp"

namespace hpsweep {
namespace {

struct Mistake {
  std::string text;
  const char *place, *cause, *remedy;
};

void expect_refused(const std::string& text, const Overrides& overrides, const Mistake& mistake) {
  try {
    whole_config(text, overrides);
    ADD_FAILURE() << "accepted: " << mistake.text.substr(0, 200);
  } catch (const Error& error) {
    const std::string message = error.what();
    EXPECT_TRUE(error.status() == ExitStatus::bad_input && message.starts_with(mistake.place) &&
                message.find(mistake.cause) != message.npos &&
                message.find(mistake.remedy) != message.npos)
        << mistake.text.substr(0, 200) << "\ngave: " << message;
  }
}

std::string space_text(const Config& config) {
  std::vector<std::string> lines;
  for (const Parameter& parameter : config.space) {
    lines.push_back(parameter.name + " = " + to_toml(declaration(parameter)));
  }
  return join(lines, "; ");
}

std::string stored(const std::string& text, const Overrides& overrides = {},
                   const char* file = "/project/c.toml") {
  Document document = document_of(text, overrides);
  const Config config = read_config(document, file);
  return stored_text(document, config);
}

const std::string full = R"([sweep]
name = "café"
metric = "val/loss"
mode = "max"
trials = 1000
epochs = 8
score = "best"
seed = 7
time_limit = "2h"
give_up_after = 0
[trial]
plugin = "lib/net.so"
ranks = 2
gpus_per_rank = 1
timeout = 90
stall_timeout = 0
retries = 3
[data]
path = "../data/"
validation = "test"
limit_batches = 10
[params]
model.depth = { int = [2, 8], step = 2 }
lr = { loguniform = [1e-4, 1] }
momentum = { uniform = [0, 0.99], when = { optimizer = "sgd", model.depth = [2, 4] } }
optimizer = { choice = ["adam", "sgd", { nested = [1] }] }
model.note = "é \"quoted\"\t\\ ${HOME}"
[search]
algorithm = "random"
[scheduler]
algorithm = "asha"
reduction = 2
[stop]
trial = { val.accuracy = ">= 0.95", loss = "<0.1" }
sweep = { loss = "<= 1e-3" }
[checkpoint]
interval = 0
keep = "all"
[affinity]
ignore = "numa"
bind = false
[slurm]
time = 12:00:00
)";

TEST(Config, ReadsEveryKeyAndReadsItBackOnceStored) {
  for (const Config& config : {whole_config(full), read_stored_config(stored(full))}) {
    const Objective& goal = config.objective;
    EXPECT_EQ(fmt::format("{} {} {} {} {} {} {} {} {} {}", config.name, config.directory.string(),
                          goal.metric, goal.maximize, goal.best_epoch, config.trials,
                          *config.epochs, config.seed, *config.time_limit, config.give_up_after),
              "café /project/runs/café val/loss true true 1000 8 7 7200 0");
    const TrialConfig& trial = config.trial;
    EXPECT_EQ(fmt::format("{} {} {} {} {} {}", trial.entry.plugin, trial.sizing.most_ranks(),
                          *trial.sizing.gpus_per_rank, *trial.timeout, *trial.stall_timeout,
                          trial.retries),
              "/project/lib/net.so 2 1 90 0 3");
    EXPECT_EQ(fmt::format("{} {} {} {}", config.data->format, config.data->path.string(),
                          config.data->validation.has_value(), *config.data->limit_batches),
              "idx /data false 10");
    EXPECT_EQ(fmt::format("{} {} {} {} {} {} {}", config.search.name, config.scheduler.name,
                          config.trial_rules.at(0).metric, config.sweep_rules.at(0).threshold,
                          config.checkpoint_interval, join(config.ignored_findings), config.bind),
              "random asha val.accuracy 0.001 0 numa false");
    EXPECT_GT(config.keep, most_trials);
    EXPECT_EQ(to_toml({config.slurm}), R"({ time = "12:00:00" })");
    EXPECT_TRUE(config.space == whole_config(full).space);
    EXPECT_EQ(join(refused_changes(config, whole_config(full))), "");
  }
  EXPECT_EQ(stored(stored(full), {}, "/elsewhere/other.toml"), stored(full));
}

TEST(Config, WithNothingToSearchTrainsOneModel) {
  const Config config = whole_config("[trial]\nplugin = 'MLP'\n[params]\nlr = 0.1");
  EXPECT_EQ(fmt::format("{} {} {} {} {} {} {} {} {}", config.name, config.directory.string(),
                        config.trial.entry.plugin, config.trials, config.scheduler.name,
                        config.give_up_after, config.checkpoint_interval, config.keep, config.bind),
            "c /project/runs/c mlp 1 fifo 5 600 3 true");
  EXPECT_FALSE(config.searches() || config.epochs || config.data ||
               config.trial.sizing.gpus_per_rank);
}

TEST(Config, NamesFileLineAndRemedyOfEachMistake) {
  const std::vector<Mistake> mistakes{
      {"epoch = 3", "c.toml:5:", "unknown key sweep.epoch", "did you mean epochs?"},
      {"gpus_per_rank = 1", "c.toml:5:", "unknown key", "move it under [trial]"},
      {"\n[parms]", "c.toml:6:", "unknown table [parms]", "did you mean params?"},
      {"[[stop]]", "c.toml:5:", "must be a table", "[stop]"},
      {"trials = 0", "c.toml:5:", "sweep.trials is 0", "1 or more"},
      {"trials = 2.5", "c.toml:5:", "is 2.5", "a whole number"},
      {"trials = '8'", "c.toml:5:", "is \"8\"", "a whole number"},
      {"trials = 10_000_001", "c.toml:5:", "sweep.trials", "at most 10000000"},
      {"score = 'bset'", "c.toml:5:", "cannot be \"bset\"", "did you mean best?"},
      {"time_limit = 'soon'", "c.toml:5:", "is \"soon\"", "1h30m"},
      {"name = ''", "c.toml:5:", "sweep.name", "some text"},
      {"name = “a”", "c.toml:5:", "not TOML", "curly quotes"},
      {"name = été", "c.toml:5:", "not TOML", "double quotes"},
      {"```", "c.toml:5:", "not TOML", "code fence"},
      {"[=]", "c.toml:5:", "not TOML", "key = value"},
      {"name = [}]", "c.toml:5:", "not TOML", "key = value"},
      {"mode = 'max'", "c.toml:5:", "not TOML", "keep only one"},
      {"directory = '${HPSWEEP_UNSET}/x'", "c.toml:5:", "not set", "export HPSWEEP_UNSET"},
      {"directory = '${HOME'", "c.toml:5:", "with no }", "close it"},
      {"directory = '~no such user/x'", "c.toml:5:", "has no home", "spell it out"},
      {"[affinity]\nbind = True", "c.toml:6:", "not TOML", "lower case"},
      {"[affinity]\nbind = 'no'", "c.toml:6:", "affinity.bind", "true or false"},
      {"[data]\nformat = 'idx'", "c.toml:5:", "data.path is missing", "name the directory"},
      {"[data]\npath = 'x'\nvalidation = 1.5", "c.toml:7:", "is 1.5", "a fraction"},
      {"[checkpoint]\nkeep = 'some'", "c.toml:6:", "checkpoint.keep", "\"all\""},
      {"[stop]\ntrial = { loss = 0.1 }", "c.toml:6:", "stop.trial.loss is 0.1", ">= 0.95"},
      {"[stop]\nsweep = { loss = '== 1' }", "c.toml:6:", "stop.sweep.loss", "<, <=, > or >="},
      {"[scheduler]\nalgorithm = 'ahsa'", "c.toml:6:", "cannot be", "did you mean asha?"},
      {"[scheduler]\ngrace = 2", "c.toml:6:", "not an option of fifo", "algorithm = \"auto\""},
      {"[scheduler]\nalgorithm = 'asha'\nreduction = 1", "c.toml:7:", "is 1", "above 1"},
      {"[params]\nx.int = [1, 2]\n[search]\nalgorithm = 'random'", "c.toml:8:", "never runs out",
       "trials = 64"}};
  for (const Mistake& mistake : mistakes) expect_refused(preamble + mistake.text, {}, mistake);

  const std::vector<Mistake> whole_files{
      {"", "c.toml:1:", "plugin", "plugin = \"mlp\""},
      {"\ntrials = 3", "c.toml:2:", "unknown key trials", "move it under [sweep]"},
      {"params.x.int = [1, 2]\n[sweep]", "c.toml:2:", "sweep.metric is missing", "metric = "},
      {"\n[sweep]\nmetric = 'a'", "c.toml:2:", "sweep.mode is missing", "\"min\" or \"max\""},
      {"[trial]\nplugin = 'mlp'\ngpus_per_rank = 1.5", "c.toml:3:", "is 1.5", "a share below 1"}};
  for (const Mistake& mistake : whole_files) expect_refused(mistake.text, {}, mistake);
}

TEST(Config, NamesFileLineAndRemedyOfEachMistakeInAParameter) {
  const char* line = "c.toml:6: params.x";
  const std::vector<Mistake> mistakes{
      {"x = { uniform = [1, 0] }", line, "reversed", "uniform = [0, 1]"},
      {"x = { loguniform = [0, 1] }", line, "no logarithm", "start above 0"},
      {"x = { logint = [-1, 8] }", line, "no logarithm", "use int"},
      {"x = { choice = [] }", line, "empty choice", "list its values"},
      {"x = { uniform = [0, 1] }", line, "a grid cannot list it", "give it a step"},
      {"x = { uniform = [0, 1, 2] }", line, "two ends", "choice"},
      {"x = { uniform = [0, inf] }", line, "inf", "finite numbers"},
      {"x = { uniform = ['0', 1] }", line, "\"0\"", "without quotes"},
      {"x = { int = [0, 1.5] }", line, "1.5", "whole numbers"},
      {"x = { int = [0, 9223372036854775807] }", line, "integer range", "2^52"},
      {"x = { int = [0, 4], step = 0 }", line, "step = 0", "above 0"},
      {"x = { int = [0, 4], step = 5 }", line, "step = 5", "up to 4"},
      {"x = { int = [0, 4], setp = 2 }", line, "unknown key setp", "did you mean step?"},
      {"x = { int = [0, 4], choice = [1] }", line, "both int and choice", "keep one"},
      {"x = { unifrom = [0, 1] }", line, "looks like a range", "{ uniform = [low, high] }"},
      {"x = {}", line, "no range", "loguniform"},
      {"x = { int = [0, 1], when = 'y' }", line, "malformed `when`", "when = {"},
      {"x = { int = [0, 1], when = { opt = 1 } }\nopts = 1", line, "not a parameter", "mean opts?"},
      {"x = { int = [0, 1], when = { x = 1 } }", line, "cycle of when (x -> x)", "remove"},
      {"x = { int = [0, 1], when = { y = 1 } }\ny = { int = [0, 1], when = { x = 1 } }", line,
       "cycle of when (x -> y -> x)", "remove"},
      {"x = { int = [0, 1], when = { y = 'c' } }\ny.choice = ['a']", line, "never has that value",
       "[\"a\"]"},
      {"x = { int = [0, 1], when = { y = 1 } }\ny.uniform = [0, 1]", line, "continuous", "a step"},
      {"x = { int = [0, 1], when = { y = 1 } }\ny = { uniform = [0, 1], step = 0.4 }", line,
       "never has that value", "step = 0.4"},
      {"a.b = 1\n'a.b' = 2", "c.toml:7:", "given twice", "keep one"}};
  for (const Mistake& mistake : mistakes) {
    expect_refused(preamble + "[params]\n" + mistake.text, {}, mistake);
  }
}

TEST(Config, RefusesWhatIsPastALimit) {
  std::string many = preamble + "[params]\n";
  for (int i = 0; i < 1000; ++i) many += fmt::format("p{} = 1\n", i);
  EXPECT_EQ(whole_config(many).space.size(), 1000);
  expect_refused(many + "one_more = 1", {}, {"", "c.toml:1006:", "1,000 parameters", "list"});

  const std::string wide = preamble + "[params]\na.int = [1, 10000]\nb.int = [1, 1000]\n";
  EXPECT_EQ(whole_config(wide).trials, most_trials);
  expect_refused(wide + "c.int = [1, 2]", {}, {"", "c.toml:5:", "10 million", "sweep.trials"});

  expect_refused(std::string(Document::most_bytes + 1, '#'), {}, {"", "c.toml", "4 MiB", "move"});
  for (const int depth : {40, 500'000}) {
    std::string key;
    for (int i = 0; i < depth; ++i) key += i % 2 == 0 ? "a." : "'=' . ";
    expect_refused("\n" + key + "a = 1", {}, {"a deep key", "c.toml:2:", "deep", "flatten"});
  }
}

TEST(Config, ReadsAFileAsAnyEditorSavedIt) {
  std::string crlf, units, little = "\xff\xfe", big = "\xfe\xff";
  for (const char c : full) crlf += c == '\n' ? "\r\n" : std::string(1, c);
  for (units = crlf; units.find("é") != units.npos;) units.replace(units.find("é"), 2, "\xe9");
  for (const char c : units) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& text : {"\xef\xbb\xbf" + crlf, little, big}) {
    EXPECT_EQ(stored(text), stored(full));
  }
  expect_refused("\xef\xbb\xbf[sweep]\r\n\r\nsead = 1", {}, {"", "c.toml:3:", "sead", "seed"});
}

TEST(Config, RefusesAFileThatIsNotUnicode) {
  for (const char* text : {"# Zürich\n# 20 \xb0 C", "\r\n# 20 \xb0 C", "\r# 20 \xb0 C"})
    expect_refused(text, {}, {text, "c.toml:2:", "0xB0", "save the file as UTF-8"});
  expect_refused(std::string("#\0\n\0", 4), {}, {"", "c.toml:1:", "not UTF-8", "save the file"});
  expect_refused(std::string("\xff\xfe\n\0\0\xd8\n\0", 8), {}, {"", "c.toml:2:", "UTF-16", "save"});
}

TEST(Config, TakesOtherSpellingsOfTheSameValue) {
  const Config config = whole_config(
      full, {"sweep.mode=MAX", "sweep.score=Best", "scheduler.algorithm=ASHA", "data.format=IDX",
             "data.validation=Test", "checkpoint.keep=ALL", "sweep.trials=1e3", "sweep.epochs=8.0",
             "scheduler.reduction=2.0", "params.model.depth={int=[2.0,8e0],step=2}"});
  EXPECT_EQ(join(refused_changes(whole_config(full), config)), "");
  EXPECT_EQ(config.trials, 1000);
  EXPECT_GT(config.keep, most_trials);
}

TEST(Config, KeepsParametersInTheOrderWrittenButAfterTheirConditions) {
  EXPECT_EQ(space_text(config_of("[params]\nnet.z = 1\nb = [2]\nnet.a = 3\n[params.opt]\nlr = 4")),
            "net.z = 1; b = [2]; net.a = 3; opt.lr = 4");
  EXPECT_EQ(space_text(config_of("[params]\nx = { int = [1, 2], when = { a.b = 1 } }\na.b = 1")),
            R"(a.b = 1; x = { int = [1, 2], when = { "a.b" = 1 } })");
  EXPECT_EQ(space_text(config_of("[params]\nn.z = 1\nb = 2", {"params.n.a=3", "params.n.z=4"})),
            "n.z = 4; b = 2; n.a = 3");
}

TEST(Config, SetTakesATomlValueOrABareWord) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"3", "3"},
      {"été", "\"été\""},
      {"1e-3", "0.001"},
      {"true", "true"},
      {"adam", "\"adam\""},
      {"'3'", "\"3\""},
      {"a=b c", "\"a=b c\""},
      {"1#a", "\"1#a\""},
      {"[1,'a']", "[1, \"a\"]"},
      {"{choice=[1,2]}", "{ choice = [1, 2] }"}};
  for (const auto& [given, read] : cases) {
    EXPECT_EQ(space_text(config_of("[params]\nx.int = [0, 9]", {"params.x=" + given})),
              "x = " + read);
  }
  EXPECT_EQ(space_text(config_of("[params]\n'clip.min' = 0", {"params.clip.min=1"})),
            "clip.min = 1");
  EXPECT_EQ(config_of("", {"sweep.seed=1", "sweep.seed = 2"}).seed, 2);
}

TEST(Config, BlamesTheSetThatMadeAMistake) {
  const std::vector<Mistake> mistakes{
      {"sweep.trials", "--set sweep.trials:", "KEY=VALUE", "sweep.trials=200"},
      {"=3", "--set =3:", "KEY=VALUE", "sweep.trials=200"},
      {"sweep.trails=3", "--set sweep.trails=3:", "unknown key", "did you mean trials?"},
      {"epochs=3", "--set epochs=3:", "unknown key", "[sweep]"},
      {"sweep.mode=up", "--set sweep.mode=up:", "cannot be", "min, max"},
      {"sweep.mode.x=1", "--set sweep.mode.x=1:", "not a table", "as a whole"},
      {"params.x={choice=[a]}", "--set params.x=", "not TOML", "single quotes"},
      {"params.x=0.1,0.01", "--set params.x=", "{choice=[0.1,0.01]}", R"('params.x="0.1,0.01"')"},
      {"params.x={int=[2,1]}", "--set params.x=", "reversed", "[1, 2]"}};
  for (const Mistake& mistake : mistakes) expect_refused(preamble, {mistake.text}, mistake);
}

TEST(Config, ExpandsPathsOnce) {
  MemoryReader reader;
  reader.variables = {{"HOME", "/home/me"}, {"HPSWEEP_PLACE", "/scratch/${HOME}"}};
  const std::vector<std::pair<std::string, std::string>> cases{
      {"out/", "/project/out"},
      {"../a b", "/a b"},
      {"~", "/home/me"},
      {"~/x", "/home/me/x"},
      {"a/~/b$x/$1", "/project/a/~/b$x/$1"},
      {"$HOME/run-$HOME", "/home/me/run-/home/me"},
      {"${HPSWEEP_PLACE}/x", "/scratch/${HOME}/x"}};
  for (const auto& [written, path] : cases) {
    Document document(preamble, "c.toml", reader);
    document.override_with("sweep.directory=" + written);
    const std::string text = stored_text(document, read_config(document, "/project/c.toml"));
    EXPECT_EQ(read_stored_config(text).directory.string(), path);
  }
}

TEST(Config, StopRulesCompareAsWrittenAndNanMeetsNone) {
  const Config config = config_of("[stop.trial]\na = '< 1'\nb = '<=1'\nc = '> 1'\nd = ' >= 1'");
  std::string met;
  for (const Threshold& rule : config.trial_rules) {
    for (const double value : {0.0, 1.0, 2.0, std::stod("nan")}) {
      met += rule.met_by({{rule.metric, value}}) ? 'y' : '-';
    }
    met += rule.met_by({{"other", 1}}) ? 'y' : ' ';
  }
  EXPECT_EQ(met, "y--- yy-- --y- -yy- ");
}

TEST(Resume, RefusesAChangeOfWhatTheResultsMeanAndNamesTheKey) {
  const Config before = read_stored_config(stored(full));
  for (const std::string change :
       {"sweep.metric=a", "sweep.mode=min", "sweep.score=last", "sweep.seed=8", "sweep.epochs=9",
        "trial.plugin=mlp", "data.validation=100", "data.limit_batches=1", "params.lr=0.1",
        "params.more=1", "scheduler.grace=2", "scheduler.reduction=4"}) {
    const auto changes = refused_changes(before, whole_config(full, {change}));
    ASSERT_EQ(changes.size(), 1) << change;
    EXPECT_TRUE(changes[0].starts_with(change.substr(0, change.find('=')) + " (was")) << changes[0];
  }
  EXPECT_EQ(join(refused_changes(config_of("[params]\na = 1"), config_of("seed = 1"))),
            "sweep.seed (was 0, now 1), params.a (was 1, now not set)");
}

TEST(Resume, LetsAnythingElseChange) {
  const Config now = whole_config(
      full, {"sweep.name=b", "sweep.trials=5", "sweep.time_limit=1h", "sweep.give_up_after=1",
             "trial.plugin=/moved/net.so", "trial.ranks=8", "trial.retries=0", "data.path=/moved",
             "scheduler.grace=1", "stop={}", "checkpoint.keep=1", "slurm.nodes=4"});
  EXPECT_EQ(join(refused_changes(read_stored_config(stored(full)), now)), "");
}

TEST(Resume, RefusesAnotherOrderOfParametersOnlyInAGrid) {
  const std::string ab = "[params]\na.int = [1, 2]\nb.int = [1, 2]";
  const std::string ba = "[params]\nb.int = [1, 2]\na.int = [1, 2]";
  EXPECT_EQ(refused_changes(config_of(ab), config_of(ba)).size(), 1);
  const Overrides random{"sweep.trials=9", "search.algorithm=random"};
  EXPECT_EQ(refused_changes(config_of(ab, random), config_of(ba, random)).size(), 0);
}

TEST(Resume, WorksInADirectoryWhoseNameIsNotUtf8) {
  const Config before = read_stored_config(stored(full, {}, "/caf\xe9/c.toml"));
  EXPECT_EQ(join(refused_changes(before, whole_config(full))), "");
  EXPECT_TRUE(before.directory.string().starts_with("/caf\xe9/")) << before.directory;
  for (const char* setting : {"sweep.directory=/é/\xe9", "sweep.directory='/é/\xe9'"}) {
    EXPECT_EQ(read_stored_config(stored(full, {setting})).directory.string(), "/é/\xe9");
  }
}

}  // namespace
}  // namespace hpsweep

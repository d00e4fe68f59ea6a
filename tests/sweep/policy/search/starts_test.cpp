// What a sweep can start from: search.points and search.warm_start.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "sweep/config/stored.hpp"
#include "sweep/history/journal.hpp"
#include "sweep/study/configure.hpp"
#include "tests/sweep/memory_reader.hpp"
#include "tests/sweep/policy/search/toy_sweep.hpp"

namespace hpsweep::toy {
namespace {

using testing::HasSubstr;

class InDirectory : public testing::Test {
 protected:
  struct Read {
    Config config;
    std::string stored;
  };

  [[nodiscard]] Read read(const std::string& text) const {
    Document document(text, "new.toml", disk);
    const Config config = read_config(document, directory / "new.toml");
    return {config, stored_text(document, config)};
  }

  [[nodiscard]] std::string refusal(const std::string& text) const {
    try {
      return "accepted: " + read(text).stored;
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), ExitStatus::bad_input);
      return error.what();
    }
  }

  const std::filesystem::path directory = "/project";
  MemoryReader disk;
};

std::string shown(const std::vector<Params>& trials) {
  std::string text;
  for (const Params& params : trials) text += to_toml({params}) + "\n";
  return text;
}

class Points : public InDirectory {
 protected:
  static constexpr const char* space = R"(
    epochs = 3
    lr = { loguniform = [1e-4, 2000] }
    model.layer_size = { int = [1, 4096] }
    optimizer = { choice = ["adam", "sgd"] }
    amp = { choice = [true, false] }
    momentum = { uniform = [0, 0.9], step = 0.1, when = { optimizer = "sgd" } })";
  static constexpr const char* expected =
      R"({ epochs = 3, lr = 0.001, "model.layer_size" = 1024, optimizer = "adam", amp = true }
{ epochs = 3, lr = 1.0, "model.layer_size" = 32, optimizer = "sgd", amp = false, momentum = 0.3 }
)";
  const std::string header = "lr,model.layer_size,optimizer,amp,momentum\n";

  static std::string listing(const std::string& points, const char* params = space) {
    return config_text(params, "algorithm = 'list'\npoints = " + points, 0, "mode = 'min'");
  }
  std::string with_csv(std::string_view bytes, const char* params = space) {
    disk.files[directory / "first.csv"] = bytes;
    return listing("'first.csv'", params);
  }
  [[nodiscard]] std::string trials_of(const std::string& text) const {
    return shown(Sweep(read(text).config).run(100, flat));
  }
};

TEST_F(Points, ListTriesOnlyThem) {
  EXPECT_EQ(trials_of(listing(R"([
    { amp = true, lr = 1e-3, model.layer_size = 1024.0, optimizer = "adam", momentum = 0.5 },
    { lr = 1, "model.layer_size" = 32, optimizer = "sgd", amp = false, momentum = 0.30000000000000004 }])")),
            expected);
}

TEST_F(Points, ReadTheSameHoweverTheFileWasSaved) {
  const auto check = [&](const std::string& file) {
    EXPECT_EQ(trials_of(with_csv(file)), expected) << file;
  };
  check(header + "0.001,1024,adam,true,\n1,32,sgd,false,0.3");
  check(header + "1E-03,\"1,024\",Adam,TRUE\r\n,,,,\r\n\r\n1.0, 32.0, \"sgd\", no, 30%\r\n");
  check(
      "\ufeffsep=;\nMy \"best\" runs, by lr;;\n\nLR;Model Layer-Size;Optimizer;AMP;Momentum;\n"
      "0,001;1.024;adam;WAHR;N/A;\n1;32;sgd;FALSCH;0,3;\n");
  check(
      "\tamp\tlr\tmodel.layer_size\toptimizer\tmomentum\n0\tTrue\t.001\t1 024\tadam\t\n"
      "# a note\n1\tFalse\t+1\t32\tsgd\t0.3\n");
  check(
      "ID,lr,model.layer_size,optimizer,amp,momentum,Notes\n"
      "1,0.001,1024,adam,true,,the baseline\n2,1,32,sgd,false,0.3\n3,,,,,,to do\n");
  check(
      "trial,state,epochs,score,seconds,error,params_epochs,params_lr,params_model.layer_size,"
      "params_optimizer,params_amp,params_momentum,lr\n"
      "0,failed,0,,1.5,\"it said \"\"no\"\",\ntwice\",3,0.001,1024,adam,true,,7\n"
      "1,completed,9,nan,2.5,,3,1.0,32,sgd,false,0.3,7\n");
}

TEST_F(Points, TakeListsNegativeNumbersAndALoneColumnOfDecimalCommas) {
  EXPECT_EQ(trials_of(with_csv("x\n\"[64,32]\"\n", "x = { choice = [[8], [64, 32]] }")),
            "{ x = [64, 32] }\n");
  EXPECT_EQ(trials_of(with_csv("x\n\u22120,5\n'-1\n", "x = { uniform = [-1, 1] }")),
            "{ x = -0.5 }\n{ x = -1.0 }\n");
}

TEST_F(Points, NameTheLineAndTheCauseOfAMistake) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"", "no header names a parameter"},
      {std::string("PK\3\4\0\xb1", 6), "sheet as CSV"},
      {"lr,notes\r\n1,\r\n2,caf\xe9", "line 3: the byte 0xE9 is not UTF-8; save the file as UTF-8"},
      {header, "has no rows"},
      {"lr,optimiser\n1,sgd", "did you mean optimizer?"},
      {"lr,LR\n1,1", "lr has two columns"},
      {header + "\n0,001,32,sgd,true,0,3", "line 3: cell 6 (0) has no heading"},
      {header + "0.1,32", "line 2: it ends before the column optimizer"},
      {header + "0.1,32,\"adam,true,", "line 2: a quote is never closed"},
      {header + "0.1,32,sgd,true,0.35", "line 2: momentum is 0.35, but [params] has"},
      {header + "0.1,5000,adam,true,", "model.layer_size is 5000"},
      {header + "fast,32,adam,true,", "lr is \"fast\""},
      {header + "0.1,32,ada\u0300m,true,", "accents are encoded differently"},
      {header + "0.1,32,sgd,true,", "momentum has no value"},
      {"epochs,lr\n4,1", "epochs is 4, but [params] has epochs = 3"},
      {"lr;amp\n1.024;true", "may mean 1.024 or 1024"}};
  for (const auto& [file, cause] : mistakes) EXPECT_THAT(refusal(with_csv(file)), HasSubstr(cause));
  EXPECT_THAT(refusal(listing("'none.csv'")), HasSubstr("No such file"));
  EXPECT_THAT(refusal(listing("[]")), HasSubstr("needs points"));
  EXPECT_THAT(refusal(listing("[1]")), HasSubstr("or tables such as"));
  EXPECT_THAT(refusal(listing("[{ optimiser = 1 }]")),
              HasSubstr("point 1: optimiser is not a parameter"));
  EXPECT_THAT(refusal(config_text(space, "points = [{ momentum = 0.5 }]")),
              HasSubstr("depends on optimizer"));
}

TEST_F(Points, AreStoredSoThatNoFileIsNeeded) {
  const Read first = read(with_csv(header + "0.001,1024,adam,true,\n1,32,sgd,false,0.3"));
  const Read edited = read(with_csv(header + "0.002,1024,adam,true,"));
  disk.files.erase(directory / "first.csv");
  const Config stored = read_stored_config(first.stored);
  EXPECT_EQ(shown(Sweep(stored).run(100, flat)), expected);
  EXPECT_THAT(refused_changes(stored, first.config), testing::IsEmpty());
  EXPECT_THAT(refused_changes(stored, edited.config),
              testing::ElementsAre(HasSubstr("search.points")));
}

TEST_F(Points, ComeFirstAndCountTowardsTrials) {
  for (const std::string algorithm : {"random", "sobol", "tpe", "cmaes"}) {
    const std::string search = "algorithm = '" + algorithm + "'\n";
    const auto run = [](const std::string& body) {
      return Sweep(config_text(plane, body, 0, "mode = 'min'\ntrials = 4")).run(100, bowl);
    };
    const auto trials = run(search + "points = [{ x = 1, y = 0 }, { y = 0.5 }]");
    ASSERT_EQ(trials.size(), 4);
    EXPECT_EQ(to_toml({trials[0]}), "{ x = 1.0, y = 0.0 }");
    EXPECT_EQ(trials[1].size(), 2);
    EXPECT_EQ(number(trials[1], "y"), 0.5);
    EXPECT_TRUE(trials[3] == run(search)[3]) << algorithm;
  }
}

TEST_F(Points, LeaveTheGridWhole) {
  EXPECT_EQ(
      trials_of(config_text("x = { int = [1, 2] }", "points = [{ x = 2 }]", 0, "mode = 'min'")),
      "{ x = 2 }\n{ x = 1 }\n{ x = 2 }\n");
}

class WarmStart : public InDirectory {
 protected:
  void save(Sweep& sweep, const std::string& name) {
    std::string bytes = journal_header();
    for (const Record& record : sweep.journal()) append_line(bytes, record);
    disk.files[directory / name / "journal"] = bytes + "a torn tai";
  }
  void save_old(int trials, const Function& function = bowl) {
    Sweep old(config_text(plane));
    old.run(trials, function);
    save(old, "old");
  }
  // Of the first 10 trials.
  static int hits(Sweep sweep) {
    return std::ranges::count_if(sweep.run(10, bowl),
                                 [](const Params& params) { return bowl(params).score < 0.1; });
  }

  const std::string warm = config_text(plane, "warm_start = 'old'");
};

TEST_F(WarmStart, StartsWhereTheEarlierSweepDidWellThoughTheRangesDiffer) {
  save_old(80);
  const char* other =
      "z = { choice = ['a', 'b'] }\ny = { uniform = [0.1, 3] }\nx = { uniform = [-3, 0.75] }";
  for (const std::string algorithm : {"algorithm = 'tpe'\n", "algorithm = 'cmaes'\n"}) {
    EXPECT_GE(hits(Sweep(read(config_text(other, algorithm + "warm_start = 'old'")).config)), 4)
        << algorithm;
    EXPECT_LE(hits(Sweep(config_text(other, algorithm))), 1) << algorithm;
  }
}

TEST_F(WarmStart, GivesWayWhenTheEarlierSweepMisleads) {
  save_old(80, [](const Params& params) { return number(params, "x") - number(params, "y") - 9; });
  Sweep sweep(read(warm).config);
  sweep.run(150, bowl);
  EXPECT_LT(sweep.best(), 1e-4);
}

TEST_F(WarmStart, ResumesWhenTheEarlierSweepHasGrownOrGone) {
  save_old(40);
  const Read first = read(warm);
  Sweep sweep(first.config, first.stored);
  sweep.run(5, bowl);
  save(sweep, "runs/new");
  const std::vector<Record> journal = sweep.journal();
  const auto uninterrupted = sweep.run(10, bowl);

  save_old(80);
  EXPECT_NE(read(warm).stored, first.stored);
  EXPECT_THAT(refused_changes(first.config, read(warm).config), testing::IsEmpty());

  disk.files.erase(directory / "old/journal");
  for (const Config& config : {read(warm).config, read_stored_config(first.stored)}) {
    EXPECT_THAT(refused_changes(first.config, config), testing::IsEmpty());
    EXPECT_TRUE(Sweep(config, "", journal).run(10, bowl) == uninterrupted);
  }
}

TEST_F(WarmStart, NamesWhatIsWrongWithItsSource) {
  EXPECT_THAT(refusal(warm), HasSubstr("old, which has no journal"));
  save_old(5, [](const Params&) { return std::nan(""); });
  EXPECT_THAT(refusal(warm), HasSubstr("no finished trial with a score for loss"));
  save_old(5);
  EXPECT_THAT(refusal(config_text("z = { int = [1, 9] }", "warm_start = 'old'")),
              HasSubstr("none of the parameters"));
  EXPECT_THAT(refusal(config_text(plane, "warm_start = 'runs/new/'")), HasSubstr("own directory"));
  EXPECT_THAT(refusal(config_text(plane, "algorithm = 'sobol'\nwarm_start = 'old'")),
              HasSubstr("not an option of sobol"));
  std::string& bytes = disk.files.at(directory / "old/journal");
  bytes[bytes.find("created")] = 'C';
  EXPECT_THAT(refusal(warm), HasSubstr("damaged at line 3"));
}

}  // namespace
}  // namespace hpsweep::toy

#include "sweep/run/save_pairing.hpp"

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// Plays a command, whose saves are numbered from 1, and notes which line gets which.
class PlayedCommand {
 public:
  using Kind = ScriptWrite::Kind;

  explicit PlayedCommand(SaveHabit habit = {}) : pairing_(habit, 0) {}

  // T trains, V validates, L prints the line, S saves in place and R by a rename.
  PlayedCommand& play(std::string_view script) {
    for (const char step : script) {
      if (step == 'T') wait(60);
      if (step == 'V') wait(10);
      if (step == 'L') line();
      if (step == 'S') write(Kind::create).close(100);
      if (step == 'R') write(Kind::arrive).close(100);
    }
    return *this;
  }
  PlayedCommand& write(Kind kind, const std::string& inside = "", bool by_first = true) {
    is_folder_ = !inside.empty();
    pairing_.write({kind, "last", "last" + inside, by_first, is_folder_}, now_ += 0.001);
    return advance();
  }
  PlayedCommand& close(std::uint64_t bytes) {
    pairing_.look({false, is_folder_, bytes}, now_ += 0.001);
    return advance();
  }
  PlayedCommand& line() {
    pairing_.line(now_ += 0.001);
    return advance();
  }
  PlayedCommand& wait(double seconds) {
    for (int tick = 0; tick < 100; ++tick) {
      now_ += seconds / 100;
      advance();
    }
    return *this;
  }
  PlayedCommand& exit(bool well = true) {
    pairing_.exited(well);
    return advance();
  }

  // The save of each line that has been passed, or a dash.
  [[nodiscard]] std::string pairs() const { return join(lines_, " "); }
  [[nodiscard]] int copies_left() const { return copies_; }

 private:
  PlayedCommand& advance() {
    while (const auto step = pairing_.next(now_)) {
      if (const auto* pass = std::get_if<SavePairing::Pass>(&*step)) {
        lines_.push_back(pass->save ? std::to_string(pass->save->number) : "-");
        copies_ -= pass->save ? 1 : 0;
      } else if (const auto* commit = std::get_if<SavePairing::Commit>(&*step)) {
        lines_.back() = std::to_string(commit->save.number);
        --copies_;
      } else {
        copies_ += std::holds_alternative<SavePairing::Copy>(*step) ? 1 : -1;
      }
    }
    return *this;
  }

  SavePairing pairing_;
  std::vector<std::string> lines_;
  double now_ = 0;
  int copies_ = 0;
  bool is_folder_ = false;
};

TEST(SavePairing, FindsEachSavesLine) {
  const std::vector<std::pair<std::string, std::string>> scripts{
      {"TVLR TVLR TVLR", "1 2 3"},       // timm
      {"TVLVR TVLVR TVLVR", "1 2 3"},    // The same, with a second validation for its average.
      {"TVLS TVL TVL TVLS", "1 - - 2"},  // nanoGPT, which saves its best
      {"TVSL TVSL TVSL", "1 2 3"},
      {"TSVL TSVL TSVL", "1 2 3"},
      {"VSTL VSTL VSTL", "1 2 3"},  // It validates for longer than it trains.
      {"VLTS VLTS VLTS", "1 2 3"},  // It tests for longer than that after each line.
      {"TVL TVSL TVL TVSL", "- 1 - 2"},
      {"TVL TSVL TVL TSVL", "- 1 - 2"},
      {"TVL TVLS TVL TVLS", "- 1 - 2"},
      {"TVL TVL TSVL TVL", "- - 1 -"},
      {"TVL TVSL TVSL", "- 1 2"},
      {"S TVLS TVLS", "2 3"},  // It saves the untrained model first.
      {"S TVL TVLS TVL", "- 2 -"},
      {"S TVSL TVSL", "2 3"},
      {"TVLSTSTV LSTSTV LS", "1 3 5"},  // It also saves within its epochs.
      {"TSTVSL TSTVSL", "2 4"},
      {"TVL TVL S", "- 1"},
      {"TVSL TVL S", "1 2"},
      {"LS LS LS", "1 2 3"},  // With no time between them, the order decides.
      {"SL SL SL", "1 2 3"}};
  for (const auto& [script, pairs] : scripts) {
    PlayedCommand command;
    EXPECT_EQ(command.play(script).exit().pairs(), pairs) << script;
    EXPECT_EQ(command.copies_left(), 0) << script;
  }
}

TEST(SavePairing, PassesALineWithItsSaveLongBeforeTheNext) {
  EXPECT_EQ(PlayedCommand().play("TVLR").wait(0.2).pairs(), "1");
  EXPECT_EQ(PlayedCommand().play("TVSL").pairs(), "1");
  EXPECT_EQ(PlayedCommand().play("TVLS TVLS").wait(1).pairs(), "1 2");
}

TEST(SavePairing, CommitsASaveThatComesAfterItsLineWasPassed) {
  PlayedCommand command;
  EXPECT_EQ(command.play("TVLR TVL").wait(20).pairs(), "1 -");
  EXPECT_EQ(command.play("R").pairs(), "1 2");
}

TEST(SavePairing, TakesNoSaveThatAFailureHasCutShort) {
  using enum ScriptWrite::Kind;
  EXPECT_EQ(PlayedCommand().play("TLS TL").write(create).wait(99).exit(false).pairs(), "1 -");
  EXPECT_EQ(PlayedCommand().play("TLS TL").write(create).close(50).wait(2).exit(false).pairs(),
            "1 -");
  EXPECT_EQ(PlayedCommand().play("TLS TL").write(create).close(50).write(remove).exit().pairs(),
            "1 -");
  EXPECT_EQ(PlayedCommand().play("TSL TS").exit(false).pairs(), "1");
}

TEST(SavePairing, WaitsForASaveInTheBackground) {
  PlayedCommand command;
  EXPECT_EQ(command.play("TSL T").write(ScriptWrite::Kind::create).line().wait(9).pairs(), "1");
  EXPECT_EQ(command.close(100).wait(1).pairs(), "1 2");
}

TEST(SavePairing, AFileThatStaysOpenHoldsNoLineForEver) {
  EXPECT_EQ(PlayedCommand().write(ScriptWrite::Kind::change).play("TL TL TL T").pairs(), "- - -");
}

TEST(SavePairing, WhatAResumedCommandSavesAtItsStartIsNoNewEpoch) {
  EXPECT_EQ(PlayedCommand({CheckpointOrder::before, 0.1}).play("S TL TSL").pairs(), "- 2");
  EXPECT_EQ(PlayedCommand({CheckpointOrder::after, 0.1}).play("S TLR").pairs(), "2");
}

TEST(SavePairing, AFolderIsWholeOnceEveryRankHasWrittenItsFile) {
  using enum ScriptWrite::Kind;
  PlayedCommand command({CheckpointOrder::before});
  command.play("T").write(create, "/0").close(50).line().wait(20);
  EXPECT_EQ(command.write(create, "/1", false).close(100).wait(20).pairs(), "");
  EXPECT_EQ(command.write(create, "/0").pairs(), "1");
  // The folder is as large as ever, with rank 1's file of the last epoch.
  EXPECT_EQ(command.close(100).line().wait(20).pairs(), "1");
  EXPECT_EQ(command.write(create, "/1", false).close(100).wait(1).pairs(), "1 2");
}

TEST(SavePairing, RefusesAFileForEachRank) {
  SavePairing pairing({}, 0);
  pairing.write({ScriptWrite::Kind::create, "rank0.pt", "rank0.pt", true, true}, 1);
  EXPECT_THROW(pairing.write({ScriptWrite::Kind::create, "rank1.pt", "rank1.pt", false, true}, 1),
               Error);
}

}  // namespace
}  // namespace hpsweep

#include "sweep/study/checkpointing.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "core/base/text.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep::checkpointing_test {

// Plays the study's part.
class Trainer {
 public:
  explicit Trainer(const std::string& keys = "") : config_(config_of(keys)) {}

  TrialId start() {
    const TrialId trial = history_.size();
    history_.apply(Created{trial});
    history_.apply(Started{trial});
    return trial;
  }

  // With a name, the trial's own code has saved the epoch.
  void epoch(TrialId trial, int epoch, double loss, const std::string& name = "") {
    history_.apply(Reported{.trial = trial, .epoch = epoch, .metrics = {{"loss", loss}}});
    const std::string file = name.empty() ? fmt::format("{}@{}", trial, epoch)
                                          : fmt::format("trials/{}/{}", trial, name);
    checkpointing_.saved(trial, {epoch, file}, 0);
  }

  TrialId train(const std::vector<double>& losses, const std::string& stem = "") {
    const TrialId trial = start();
    for (int number = 0; const double loss : losses) {
      ++number;
      epoch(trial, number, loss, stem.empty() ? "" : stem + std::to_string(number));
    }
    return trial;
  }

  void end(TrialId trial, TrialState state = TrialState::completed) {
    history_.apply(Ended{trial, 0, state, state == TrialState::failed ? "no luck" : ""});
    state == TrialState::paused ? checkpointing_.paused(trial) : checkpointing_.ended(trial, true);
  }

  Checkpointing* operator->() { return &checkpointing_; }

  [[nodiscard]] std::string files(TrialId trial = 0) const {
    std::vector<std::string> names;
    for (const Checkpoint& held : history_[trial].checkpoints)
      names.push_back(held.is_users() ? held.file.substr(sizeof "trials/0") : held.file);
    return join(names, " ");
  }

 private:
  Config config_;
  History history_{config_.objective};
  Checkpointing checkpointing_{config_, history_, [this](const Record& it) { history_.apply(it); }};
};

TEST(Checkpointing, AFailedTrialKeepsItsLatestAndTakesNoPlace) {
  for (const int keep : {0, 1}) {
    Trainer trainer(fmt::format("[checkpoint]\nkeep = {}", keep));
    trainer.end(trainer.train({2, 1}), TrialState::failed);
    trainer.end(trainer.train({9}));
    EXPECT_EQ(trainer.files(0), "0@2");
    EXPECT_EQ(trainer.files(1), keep == 1 ? "1@1" : "");
  }
}

TEST(Checkpointing, ARetryGoesBackToBeforeTheTrainingDiverged) {
  for (const double diverged : {NAN, INFINITY}) {
    Trainer trainer;
    trainer.end(trainer.train({INFINITY, 3, 2, diverged, diverged}), TrialState::failed);
    EXPECT_EQ(trainer.files(), "0@3 0@5");
    trainer->prepare_retry(0);
    EXPECT_EQ(trainer.files(), "0@3");
  }
}

TEST(Checkpointing, AMetricThatIsNanBetweenItsMeasurementsHasNotDiverged) {
  Trainer trainer;
  trainer.end(trainer.train({3, NAN, 2, NAN}), TrialState::failed);
  trainer->prepare_retry(0);
  EXPECT_EQ(trainer.files(), "0@4");
}

TEST(Checkpointing, AScriptKeepsAllItsFilesWhileItMayRunAgain) {
  Trainer trainer("[checkpoint]\nkeep = 1");
  for (const TrialState state : {TrialState::paused, TrialState::failed}) {
    const TrialId trial = trainer.train({3, 1, 2}, "e");
    trainer.end(trial, state);
    EXPECT_EQ(trainer.files(trial), "e1 e2 e3");
  }
}

TEST(Checkpointing, AScriptThatHasEndedKeepsItsBestAndLastFilesWhileItHasAPlace) {
  Trainer trainer("[checkpoint]\nkeep = 1");
  trainer.end(trainer.train({3, 1, 4, 2}, "e"));
  EXPECT_EQ(trainer.files(0), "e2 e4");
  trainer.end(trainer.train({3, 1}, "e"));
  EXPECT_EQ(trainer.files(0), "");
  EXPECT_EQ(trainer.files(1), "e2");
}

TEST(Checkpointing, FilesThatAreOnlyForResumingDoNotPileUp) {
  Trainer trainer;
  trainer.train({3, 1, 2}, "hpsweep-");
  EXPECT_EQ(trainer.files(), "hpsweep-3");
}

TEST(Checkpointing, AnEpochThatWasTrainedAgainIsKnownByItsNewFile) {
  Trainer trainer("score = 'best'");
  trainer.train({1, 2}, "old");
  trainer.epoch(0, 1, 1, "new1");
  trainer.epoch(0, 2, 2, "new2");
  trainer.end(0);
  EXPECT_EQ(trainer.files(), "new1");
}

TEST(Checkpointing, KeepsAFileThatIsInAFolderThatItKeeps) {
  Trainer trainer;
  trainer.epoch(trainer.start(), 1, 2, "out/first");
  trainer.epoch(0, 2, 1, "out");
  trainer.end(0);
  EXPECT_EQ(trainer.files(), "out/first out");
}

}  // namespace hpsweep::checkpointing_test

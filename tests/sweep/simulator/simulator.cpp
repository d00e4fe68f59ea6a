#include "tests/sweep/simulator/simulator.hpp"

#include <span>

#include "core/base/fields.hpp"
#include "sweep/history/journal.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/simulator/array.hpp"

namespace hpsweep::simulator {
namespace {

std::string describe(const History& history) {
  FieldWriter text;
  text(history.epochs_done(), history.progress(), history.metric_names());
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    text(trial.state, trial.params, trial.checkpoints, trial.error, trial.score, trial.score_epoch,
         trial.runs, trial.failures, trial.seconds, trial.judged_epoch, trial.verdict, trial.copies,
         trial.configuration, trial.repeat);
    for (const Row& row : trial.rows) text(row.epoch, row.seconds, row.values);
  }
  return text.take();
}

void check_replay(const World& world, const Study& study) {
  std::string bytes = journal_header();
  for (const Record& record : world.journal) append_line(bytes, record);
  Study replayed(world.config);
  JournalParser([&](const Record& record) { replayed.replay(record); }).feed(bytes);
  require(describe(replayed.history()) == describe(study.history()) &&
              replayed.goal_met_by() == study.goal_met_by(),
          "replay gave another state");
}

void check_the_end(const World& world, const History& history) {
  std::set<std::string> files;
  for (const auto& [name, weights] : world.files) {
    // hpsweep cannot know of a file that the trial saved and never got to report.
    if (!Checkpoint{.file = name}.is_users() || world.auditor.was_journalled(name))
      files.insert(name);
  }
  world.auditor.check_the_end(history, files);
}

History run_to_the_end(World& world) {
  const Scenario& scenario = world.scenario;
  if (scenario.jobs > 0) {
    History history = Array(world).run();
    check_the_end(world, history);
    return history;
  }
  // A whole trial fits, but for one that has a single epoch, another epoch would not.
  const double time_limit =
      scenario.code == Code::reports_once ? 13 : 4 + 1.6 * *world.config.epochs;
  const auto fated = std::ssize(scenario.fates);
  const auto most_launches = fated + 10 + world.config.all_trials() * 40;
  for (int launch = 0; launch < most_launches; ++launch, world.now += 100) {
    const Fate fate = launch < fated ? scenario.fates[launch] : Fate::none;
    const bool is_limited =
        launch < fated ? fate == Fate::time_limit || (fate == Fate::sigusr1 && launch % 2 == 0)
                       : scenario.time_limits;
    const auto slots = launch == 0 ? scenario.most_slots
                                   : 1 + static_cast<int>(world.random.below(scenario.most_slots));
    Job job(world, fate, launch < fated, slots);
    try {
      const Closing closing = job.run(launch == 0, scenario.retrying && launch <= fated,
                                      is_limited ? std::optional(time_limit) : std::nullopt);
      if (closing.kind != Closing::Kind::done || launch < fated) continue;
    } catch (const JobKilled&) {
      continue;
    }
    // It takes a sixth of the time, and seldom depends on what is rare in a schedule.
    if (scenario.seed % 4 == 0) check_replay(world, job.study());
    check_the_end(world, job.history());
    return job.study().history();
  }
  throw std::logic_error("the sweep never ends");
}

}  // namespace

Scenario draw_scenario(std::uint64_t seed, int jobs) {
  Random random = Random(seed).fork("scenario");
  const auto below = [&](int bound) { return static_cast<int>(random.below(bound)); };
  const auto one_of = [&]<class T>(std::initializer_list<T> options) {
    return options.begin()[random.below(options.size())];
  };
  const auto sometimes = [&](double chance) { return below(3) == 0 ? chance : 0; };
  const bool large = jobs == 0 && seed % 1000 == 999;
  Scenario scenario{.seed = seed,
                    .code = below(3) == 0 ? Code::epochs : static_cast<Code>(below(7)),
                    .most_slots = large ? 100 + below(200) : 1 + below(4),
                    .time_limits = below(3) == 0,
                    .jobs = jobs,
                    .delayed = sometimes(0.1),
                    .straggling = sometimes(0.02),
                    .failing = sometimes(0.1),
                    .hanging = sometimes(0.02),
                    .crashing = sometimes(0.02),
                    .damaged = sometimes(0.3),
                    .stopping = sometimes(0.02),
                    .bad_slot = below(4) == 0,
                    .retrying = below(4) == 0,
                    .breaking = sometimes(0.1),
                    .too_large = large || below(2) == 0 ? 0 : sometimes(0.04)};
  for (int count = below(5); count > 0; --count)
    scenario.fates.push_back(below(3) == 0 ? Fate::killed : static_cast<Fate>(below(10)));

  std::string scheduler =
      one_of({"", "", "algorithm = 'asha'\nreduction = 2", "algorithm = 'median'"});
  if (scenario.code < Code::epochs_without_state && below(2) == 0) {
    scheduler = one_of({"algorithm = 'asha'\nreduction = 2\npromote = true", "algorithm = 'pbt'",
                        "algorithm = 'pbt'\ninterval = 2\nquantile = 0.5"});
  }
  std::string& config = scenario.config;
  config = "trial.plugin = 'synthetic'\nparams.x.uniform = [0, 1]\nparams.shape.int = [1, 100]\n";
  config += fmt::format("search.algorithm = '{}'\n",
                        large ? "random" : one_of({"random", "random", "tpe", "cmaes"}));
  config += "sweep.metric = 'loss'\ntrial.stall_timeout = 30\n";
  config += fmt::format(
      "sweep.seed = {}\nsweep.trials = {}\n", seed,
      large ? scenario.most_slots + below(100) : 1 + below(6) + jobs + below(1 + 2 * jobs));
  if (scenario.code == Code::reports_once) {
    scheduler.clear();
  } else {
    config += fmt::format("sweep.epochs = {}\n", 1 + below(6));
  }
  config += fmt::format("sweep.mode = '{}'\n", one_of({"min", "max"}));
  config += fmt::format("sweep.score = '{}'\n", one_of({"last", "best"}));
  config += fmt::format("trial.ranks = {}\n", one_of({1, 1, 2, 3}));
  config += fmt::format("trial.retries = {}\n", one_of({0, 0, 2}));
  const int timeout = one_of({0, 0, 0, 15});
  config += fmt::format("trial.timeout = {}\n", timeout);
  // Where only a bad slot makes trials fail, the sweep has no reason to give up.
  const bool trials_are_sound = scenario.failing + scenario.hanging + scenario.crashing +
                                        scenario.too_large + scenario.stopping + timeout ==
                                    0 &&
                                std::ranges::count(scenario.fates, Fate::code_edited) == 0 &&
                                scenario.most_slots > 1 && jobs == 0;
  config += fmt::format("sweep.give_up_after = {}\n", trials_are_sound ? 2 : 0);
  config += fmt::format("checkpoint.interval = {}\n", one_of({0, 2, 600}));
  config += fmt::format("checkpoint.keep = {}\n", one_of({"0", "1", "3", "'all'"}));
  if (scheduler.empty() && !large && below(3) == 0)
    config += fmt::format("sweep.repeats = {}\n", 1 + below(3));
  if (below(8) == 0) config += "stop.sweep.loss = '<= 4'\n";
  config += "[scheduler]\n" + scheduler;
  return scenario;
}

History simulate(const Scenario& scenario) {
  World world{scenario, whole_config(scenario.config)};
  try {
    return run_to_the_end(world);
  } catch (const std::exception& error) {
    constexpr std::size_t most_shown = 200;
    std::string journal;
    for (const Record& record :
         std::span(world.journal).last(std::min(world.journal.size(), most_shown)))
      journal += encode(record) + "\n";
    throw std::logic_error(fmt::format("seed {}: {}, with code {} and\n{}\n{}", scenario.seed,
                                       error.what(), static_cast<int>(scenario.code),
                                       scenario.config, journal));
  }
}

}  // namespace hpsweep::simulator

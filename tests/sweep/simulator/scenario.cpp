#include "tests/sweep/simulator/scenario.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tests/sweep/configs.hpp"

namespace hpsweep::simulator {
namespace {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(Random(seed).fork("scenario")) {}

  int below(int bound) { return static_cast<int>(random_.below(bound)); }
  bool one_in(int count) { return below(count) == 0; }
  double sometimes(double chance) { return one_in(3) ? chance : 0; }
  const char* one_of(std::initializer_list<const char*> options) {
    return options.begin()[random_.below(options.size())];
  }

 private:
  Random random_;
};

// It names every key, so that it can take the place of another scheduler.
Settings draw_scheduler(Dice& dice, Code code, bool has_two_metrics) {
  const auto scheduler = [](const char* algorithm, const char* reduction = "",
                            const char* promote = "", bool is_eager = false) {
    return Settings{{"scheduler.algorithm", algorithm},
                    {"scheduler.reduction", reduction},
                    {"scheduler.promote", promote},
                    {"scheduler.interval", is_eager ? "2" : ""},
                    {"scheduler.quantile", is_eager ? "0.5" : ""}};
  };
  if (code == Code::reports_once) return scheduler("");
  if (can_save(code) && dice.one_in(2)) {
    return dice.one_in(3) ? scheduler("'asha'", "2", "true")
                          : scheduler("'pbt'", "", "", dice.one_in(2));
  }
  if (dice.one_in(2)) return scheduler("");
  if (dice.one_in(3)) return scheduler("'auto'");
  return has_two_metrics || dice.one_in(2) ? scheduler("'asha'", "2") : scheduler("'median'");
}

// The default searcher's model is costly, so it is drawn seldom. It starts early, since these
// sweeps are short.
Settings draw_searcher(Dice& dice) {
  if (dice.one_in(40)) return {{"search.algorithm", ""}, {"search.startup", "2"}};
  return {{"search.algorithm", dice.one_of({"'random'", "'random'", "'tpe'", "'cmaes'"})},
          {"search.startup", ""}};
}

void draw_objective(Dice& dice, Settings& settings) {
  const char* mode = dice.one_of({"'min'", "'max'"});
  const bool has_two = dice.one_in(6);
  settings["sweep.metric"] = has_two ? "['loss', 'size']" : "'loss'";
  settings["sweep.mode"] = has_two ? fmt::format("[{}, 'min']", mode) : mode;
  settings["sweep.score"] = dice.one_of({"'last'", "'best'"});
  if (dice.one_in(10)) settings["sweep.constraints.size"] = "'<= 7'";
  if (dice.one_in(8)) settings["stop.sweep.loss"] = "'<= 4'";
  settings["checkpoint.keep"] =
      has_two && dice.one_in(2) ? "" : dice.one_of({"0", "1", "3", "'all'"});
}

bool has_two_metrics(const Settings& settings) {
  return settings.at("sweep.metric").starts_with('[');
}

// Where only a bad slot makes trials fail, the sweep has no reason to give up.
bool trials_are_sound(const Scenario& scenario) {
  const auto makes_trials_fail = [](Fate fate) {
    return fate == Fate::code_edited || fate == Fate::rank_broken;
  };
  const double chances = scenario.failing + scenario.hanging + scenario.crashing +
                         scenario.too_large + scenario.stopping + scenario.restarting;
  return chances == 0 && scenario.settings.at("trial.timeout") == "0" &&
         std::ranges::none_of(scenario.fates, makes_trials_fail) && scenario.most_slots > 1 &&
         scenario.jobs == 0;
}

void draw_settings(Dice& dice, Scenario& scenario, bool large) {
  Settings& settings = scenario.settings;
  const int jobs = scenario.jobs;
  const int trials = large ? scenario.most_slots + dice.below(100)
                           : 1 + dice.below(6) + jobs + dice.below(1 + 2 * jobs);
  settings = {{"trial.plugin", "'synthetic'"},
              {"trial.stall_timeout", "30"},
              {"trial.ranks", dice.one_of({"1", "1", "2", "3"})},
              {"trial.combine", "'mean'"},
              {"trial.retries", dice.one_of({"0", "0", "2"})},
              {"trial.timeout", dice.one_of({"0", "0", "0", "15"})},
              {"params.x.uniform", "[0, 1]"},
              {"params.shape.int", "[1, 100]"},
              {"sweep.seed", std::to_string(scenario.seed)},
              {"sweep.trials", std::to_string(trials)},
              {"checkpoint.interval", dice.one_of({"0", "2", "600"})}};
  if (scenario.code != Code::reports_once)
    settings["sweep.epochs"] = std::to_string(1 + dice.below(6));
  settings["sweep.give_up_after"] = trials_are_sound(scenario) ? "2" : "0";
  draw_objective(dice, settings);
  settings.merge(trials > 20 ? Settings{{"search.algorithm", "'random'"}} : draw_searcher(dice));
  settings.merge(draw_scheduler(dice, scenario.code, has_two_metrics(settings)));
  if (settings["scheduler.algorithm"].empty() && !large && dice.one_in(3))
    settings["sweep.repeats"] = std::to_string(1 + dice.below(3));
}

void draw_study(Dice& dice, Scenario& scenario) {
  Settings& settings = scenario.settings;
  if (dice.one_in(5)) {
    settings["trial.gpus_per_rank"] = "0.5";
    scenario.filling_gpu = 0.2;
  }
  if (!dice.one_in(3)) return;
  settings["params.width.choice"] = dice.one_of({"[1, 2]", "[1, 2, 4]", "[1, 3]", "[2, 3]"});
  if (!dice.one_in(4)) settings["trial.ranks"] = "{ expr = 'width' }";
  if (dice.one_in(2) && std::stoi(settings["sweep.trials"]) >= 3)
    settings["sweep.group_by"] = "['width']";
  // Every slot may have the bad rank.
  if (scenario.bad_slot) settings["sweep.give_up_after"] = "0";
}

// Too few for the code to be blamed.
std::set<int> draw_non_savers(Dice& dice, const Scenario& scenario) {
  const int trials = std::stoi(scenario.settings.at("sweep.trials"));
  if (!can_save(scenario.code) || scenario.one_rank_reports || trials < 2 || !dice.one_in(3))
    return {};
  std::set<int> drawn{dice.one_in(2) ? 0 : dice.below(trials)};
  if (scenario.settings.at("sweep.give_up_after") == "0") drawn.insert(dice.below(trials));
  return drawn;
}

// The numbers grow with the launch, so that one edit does not undo another.
Settings draw_edit(Dice& dice, const Scenario& scenario, int launch) {
  const Settings& first = scenario.settings;
  const auto raised = [&](const std::string& key) {
    return Settings{{key, std::to_string(std::stoi(first.at(key)) + launch)}};
  };
  switch (dice.below(8)) {
    case 0: return raised("sweep.trials");
    case 1: return {{"params.x.uniform", dice.one_of({"[0.5, 1]", "[0, 2]"})}};
    case 2: return draw_searcher(dice);
    case 3: return {{"checkpoint.keep", dice.one_of({"0", "1", "3"})}};
    case 4: return {{"sweep.seed", std::to_string(scenario.seed + 1)}};  // It is always refused.
    case 5:
      if (first.contains("sweep.repeats")) return {};
      return draw_scheduler(dice, scenario.code, has_two_metrics(first));
    default: return first.contains("sweep.epochs") ? raised("sweep.epochs") : Settings{};
  }
}

}  // namespace

std::string text_of(const Settings& settings) {
  std::string text;
  for (const auto& [key, value] : settings) {
    if (!value.empty()) text += fmt::format("{} = {}\n", key, value);
  }
  return text;
}

Scenario draw_scenario(std::uint64_t seed, int jobs) {
  Dice dice(seed);
  const bool large = jobs == 0 && seed % 1000 == 999;
  Scenario scenario{.seed = seed,
                    .code = dice.one_in(3) ? Code::epochs : static_cast<Code>(dice.below(7)),
                    .most_slots = large ? 100 + dice.below(200) : 1 + dice.below(4),
                    .time_limits = dice.one_in(3),
                    .jobs = jobs,
                    .delayed = dice.sometimes(0.1),
                    .straggling = dice.sometimes(0.02),
                    .failing = dice.sometimes(0.1),
                    .hanging = dice.sometimes(0.02),
                    .crashing = dice.sometimes(0.02),
                    .damaged = dice.sometimes(0.3),
                    .slow_disk = dice.sometimes(0.15),
                    .restarting = dice.sometimes(0.2),
                    .stopping = dice.sometimes(0.02),
                    .adding = dice.sometimes(0.03),
                    .bad_slot = dice.one_in(4),
                    .retrying = dice.one_in(4),
                    .breaking = dice.sometimes(0.1),
                    .throwing = dice.sometimes(0.05),
                    .skipping = dice.sometimes(0.05),
                    .too_large = large || dice.one_in(2) ? 0 : dice.sometimes(0.04),
                    .breaks_late = dice.one_in(2),
                    .catches_the_end = dice.one_in(3),
                    .one_rank_reports = dice.one_in(4)};
  for (int count = jobs > 0 ? 0 : dice.below(5); count > 0; --count) {
    const auto any = static_cast<Fate>(dice.below(static_cast<int>(Fate::job_frozen)));
    scenario.fates.push_back(dice.one_in(3) ? (dice.one_in(3) ? Fate::power_lost : Fate::killed)
                                            : any);
  }
  draw_settings(dice, scenario, large);
  const bool user_edits = !large && dice.one_in(3);
  for (int launch = 1; user_edits && launch <= std::ssize(scenario.fates); ++launch) {
    if (dice.one_in(2)) scenario.edits[launch] = draw_edit(dice, scenario, launch);
  }
  scenario.resizing = dice.one_in(3);
  scenario.binding = dice.below(3) / 2.0;
  scenario.non_savers = draw_non_savers(dice, scenario);
  if (!large && dice.one_in(6))
    scenario.settings["sweep.budget"] = fmt::format("'{}s'", 10 + dice.below(60));
  if (!large && dice.one_in(10)) scenario.settings["stop.patience"] = dice.one_of({"1", "3"});
  // Under a budget the default is a model, which is costly.
  std::string& scheduler = scenario.settings["scheduler.algorithm"];
  if (scheduler.empty() && scenario.settings.contains("sweep.budget")) scheduler = "'fifo'";
  if (!large) draw_study(dice, scenario);
  return scenario;
}

}  // namespace hpsweep::simulator

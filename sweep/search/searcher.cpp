#include "sweep/search/searcher.hpp"

#include <fmt/format.h>

#include "sweep/config/algorithm.hpp"
#include "sweep/config/params.hpp"
#include "sweep/search/allowed.hpp"
#include "sweep/search/cmaes.hpp"
#include "sweep/search/grid.hpp"
#include "sweep/search/points.hpp"
#include "sweep/search/random.hpp"
#include "sweep/search/sobol.hpp"
#include "sweep/search/tpe.hpp"
#include "sweep/search/warm_start.hpp"

namespace hpsweep {
namespace {

constexpr std::int64_t most_checked_points = 1'000'000;

struct Reading {
  Section& section;
  Document& document;
  const std::filesystem::path& base;
  TrialId points;  // How many trials come before the algorithm's own, beside the guess.
  std::optional<Params> guess;
};

struct SearchAlgorithm {
  std::string name;
  std::vector<std::string> options;
  // config.trials is 0 on entry if the user gave none.
  void (*configure)(const Reading&, Config&);
};

void configure_grid(const Reading& reading, Config& config) {
  for (const Parameter& parameter : config.space) {
    if (parameter.size()) continue;
    reading.document.reject_at(
        path_of_parameter(parameter.name),
        fmt::format("params.{} is continuous, so a grid cannot list it; give it a step or a "
                    "choice, or set sweep.trials and search.algorithm = \"random\"{}",
                    parameter.name,
                    reading.points > 0 ? ", or \"list\" to try only the points" : ""));
  }
  if (!config.space.requirements.empty() &&
      GridSearch::count({config.space.parameters}, most_checked_points + 1) > most_checked_points) {
    reading.section.reject("require",
                           "is past its limit of a grid of 1 million points; make the grid "
                           "coarser, or set sweep.trials and search.algorithm = \"sobol\"");
  }
  const std::int64_t limit = config.trials > 0 ? config.trials : most_trials + 1;
  config.trials = std::min(limit, reading.points + GridSearch::count(config.space, limit));
  if (config.trials == 0)
    reading.section.reject("require", "holds at no point; loosen it, or change [params]");
  if (config.trials > most_trials) {
    reading.document.reject_at({"params"},
                               "the grid is past the limit of 10 million trials; make it "
                               "coarser, or set sweep.trials");
  }
  config.make_searcher = [space = config.space, points = reading.points, guess = reading.guess] {
    return std::make_unique<GridSearch>(space, points + (guess ? 1 : 0), guess);
  };
}

template <class Search>
void configure_seeded(const Reading& /*reading*/, Config& config) {
  config.make_searcher = [space = config.space, seed = config.seed] {
    return std::make_unique<Search>(space, seed);
  };
}

void configure_list(const Reading& reading, Config& config) {
  if (reading.points == 0) {
    reading.section.reject("algorithm",
                           R"(is list, which needs points; add points = "points.csv")");
  }
  if (config.trials == 0 || config.trials > reading.points) config.trials = reading.points;
  configure_seeded<RandomSearch>(reading, config);  // It is never asked: the points come first.
}

Learning read_learning(const Reading& reading, const Config& config) {
  return {.space = config.space,
          .objective = config.objective,
          .seed = config.seed,
          .stops_are_setbacks = !reading.document.find({"stop", "trial"}),
          .warm_start = read_warm_start(reading.section, reading.document, reading.base, config)};
}

void configure_tpe(const Reading& reading, Config& config) {
  const int startup = reading.section.integer("startup", 1, most_trials, 10).value();
  config.make_searcher = [learning = read_learning(reading, config), startup] {
    return std::make_unique<TpeSearch>(learning, startup);
  };
}

void configure_cmaes(const Reading& reading, Config& config) {
  const std::optional<int> population = reading.section.integer("population", 2, 100'000);
  config.make_searcher = [learning = read_learning(reading, config), population] {
    return std::make_unique<CmaesSearch>(learning, population);
  };
}

const std::vector<SearchAlgorithm> algorithms{
    {"grid", {"points"}, configure_grid},
    {"random", {"points"}, configure_seeded<RandomSearch>},
    {"sobol", {"points"}, configure_seeded<SobolSearch>},
    {"tpe", {"points", "warm_start", "warm_trials", "startup"}, configure_tpe},
    {"cmaes", {"points", "warm_start", "warm_trials", "population"}, configure_cmaes},
    {"list", {"points"}, configure_list},
};

}  // namespace

void configure_search(Section& section, Document& document, const std::filesystem::path& base,
                      Config& config) {
  if (!config.searches()) config.trials = 1;
  const bool open_ended = config.searches() && config.trials > 0;
  const SearchAlgorithm algorithm =
      choose_algorithm(section, algorithms, open_ended ? "tpe" : "grid", {"require"});
  config.search = algorithm.name;
  std::vector<Params> points = read_points(section, base, config.space, algorithm.name == "list");
  const auto guess =
      algorithm.name == "list" ? std::nullopt : guessed_point(document, config.space);
  algorithm.configure({section, document, base, static_cast<TrialId>(points.size()), guess},
                      config);
  if (config.trials == 0) {
    section.reject("algorithm",
                   fmt::format("is {}, which never runs out of points; say how many to try, "
                               "as in trials = 64 under [sweep]",
                               algorithm.name));
  }
  const bool draws = algorithm.name != "grid" && algorithm.name != "list";
  if (draws && !config.space.allows(sample(config.space, Random(0)))) {
    section.reject("require",
                   "holds at none of 10,000 random points; loosen it, or derive a parameter from "
                   "the others with expr");
  }
  if (guess) points.insert(points.begin(), *guess);
  config.make_searcher = [points = std::move(points), space = config.space, seed = config.seed,
                          make_rest = config.make_searcher] {
    std::unique_ptr<Searcher> searcher = make_rest();
    if (!points.empty())
      searcher = std::make_unique<PointsFirst>(points, space, seed, std::move(searcher));
    if (!space.requirements.empty() || !space.derived.empty())
      searcher = std::make_unique<AllowedOnly>(space, seed, std::move(searcher));
    return searcher;
  };
}

}  // namespace hpsweep

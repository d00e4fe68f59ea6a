#include "sweep/policy/search/searcher.hpp"

#include <fmt/format.h>

#include "core/base/text.hpp"
#include "sweep/config/algorithm.hpp"
#include "sweep/config/params.hpp"
#include "sweep/policy/search/adapting.hpp"
#include "sweep/policy/search/allowed.hpp"
#include "sweep/policy/search/by_group.hpp"
#include "sweep/policy/search/cmaes.hpp"
#include "sweep/policy/search/curve_search.hpp"
#include "sweep/policy/search/gp.hpp"
#include "sweep/policy/search/grid.hpp"
#include "sweep/policy/search/handover.hpp"
#include "sweep/policy/search/points.hpp"
#include "sweep/policy/search/python.hpp"
#include "sweep/policy/search/random.hpp"
#include "sweep/policy/search/sobol.hpp"
#include "sweep/policy/search/tpe.hpp"
#include "sweep/policy/search/warm_start.hpp"

namespace hpsweep {
namespace {

constexpr std::int64_t most_checked_points = 1'000'000;

constexpr int gp_startup = 5, tpe_startup = 10;
// Past these, `auto` takes TPE: a Gaussian process costs more there, and gains less.
constexpr TrialId most_gp_trials = 250;
constexpr std::size_t most_gp_parameters = 30;

constexpr std::string_view default_search = "auto";
const KeyPath algorithm_key{"search", "algorithm"};

struct Reading {
  Section& section;
  Document& document;
  const std::filesystem::path& base;
  TrialId points;  // How many trials come before the algorithm's own, beside the guess.
  std::optional<Params> guess;
};

struct SearchAlgorithm {
  SearchTraits traits;
  std::vector<std::string> options;
  // config.trials is 0 on entry if the user gave none.
  SearcherMaker (*configure)(const Reading&, Config&);
};

SearcherMaker configure_grid(const Reading& reading, Config& config) {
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
    reading.section.reject("require",
                           "is not met by any configuration; loosen it, or change [params]");
  if (config.trials > most_trials) {
    reading.document.reject_at({"params"},
                               "the grid is past the limit of 10 million trials; make it "
                               "coarser, or set sweep.trials");
  }
  return [points = reading.points, guess = reading.guess,
          groups = config.groups](const Learning& learning) -> std::unique_ptr<Searcher> {
    const TrialId first = points + (guess ? 1 : 0);
    if (groups.empty()) return std::make_unique<GridSearch>(learning.space, first, guess);
    return std::make_unique<GridByGroup>(learning.space, groups, first, guess);
  };
}

// For the searchers that do not look at what has been tried.
void warn_of_repeats(Config& config) {
  const bool finite =
      std::ranges::all_of(config.space, [](const Parameter& it) { return it.size().has_value(); });
  if (!finite || config.search.source == PointSource::list || config.space_grows ||
      config.scheduler.changes_params)
    return;
  const std::int64_t enough = config.is_open_ended() ? 10'000 : config.trials;
  const std::int64_t points = GridSearch::count({config.space.parameters}, enough);
  if (points >= enough) return;
  config.warnings.push_back(fmt::format(
      "{}the space has at most {} points, so {} will repeat them; to try each once, set "
      "search.algorithm = \"grid\"",
      config.is_open_ended() ? "" : fmt::format("sweep.trials is {}, but ", config.trials), points,
      config.search.name));
}

SearcherMaker configure_random(const Reading& /*reading*/, Config& config) {
  warn_of_repeats(config);
  return [](const Learning& learning) {
    return std::make_unique<RandomSearch>(learning.space, learning.seed);
  };
}

SearcherMaker configure_sobol(const Reading& reading, Config& config) {
  warn_of_repeats(config);
  return [first = reading.points + (reading.guess ? 1 : 0)](const Learning& learning) {
    return std::make_unique<SobolSearch>(learning.space, learning.seed, first);
  };
}

SearcherMaker configure_list(const Reading& reading, Config& config) {
  if (reading.points == 0) {
    reading.section.reject("algorithm",
                           R"(is list, which needs points; add points = "points.csv")");
  }
  if (config.trials == 0 || config.trials > reading.points) config.trials = reading.points;
  return configure_random(reading, config);  // It is never asked: the points come first.
}

SearcherMaker configure_tpe(const Reading& reading, Config& /*config*/) {
  const int startup = reading.section.integer("startup", 1, most_trials, tpe_startup).value();
  return [startup](const Learning& learning) {
    return std::make_unique<TpeSearch>(learning.starting_nearby(), startup);
  };
}

SearcherMaker configure_gp(const Reading& reading, Config& config) {
  const int startup = reading.section.integer("startup", 1, most_trials, gp_startup).value();
  return [startup, budget = config.trials](const Learning& learning) {
    return std::make_unique<GpSearch>(learning, startup, budget);
  };
}

// It goes by counts that a resume cannot change, so every launch makes the same choice.
SearcherMaker configure_auto(const Reading& reading, Config& config) {
  const std::optional<int> startup = reading.section.integer("startup", 1, most_trials);
  return [startup, budget = config.trials](const Learning& learning) -> std::unique_ptr<Searcher> {
    auto tpe =
        std::make_unique<TpeSearch>(learning.starting_nearby(), startup.value_or(tpe_startup));
    if (searched_names(learning.space).size() > most_gp_parameters) return tpe;
    auto gp = std::make_unique<GpSearch>(learning, startup.value_or(gp_startup), budget);
    return std::make_unique<Handover>(std::move(gp), most_gp_trials, std::move(tpe));
  };
}

SearcherMaker configure_python(const Reading& reading, Config& config) {
  const SearchProgram program =
      read_search_program(reading.section, reading.document, reading.base, config);
  return [program](const Learning& learning) {
    return std::make_unique<PythonSearch>(learning, program);
  };
}

SearcherMaker configure_cmaes(const Reading& reading, Config& /*config*/) {
  const std::optional<int> population = reading.section.integer("population", 2, 100'000);
  return [population](const Learning& learning) {
    return std::make_unique<CmaesSearch>(learning.starting_nearby(), population);
  };
}

// The model of the curves knows one metric, and nothing of what an Optuna objective returns or of
// other groups.
CurveSearch::Proposer proposer_for(const SearchAlgorithm& algorithm, const Config& config) {
  using enum CurveSearch::Proposer;
  if (!algorithm.traits.learns) return blind;
  const bool suits =
      config.objective.scalar() && !config.objective.returned && config.groups.empty();
  return algorithm.configure == configure_auto && suits ? model : learner;
}

std::unique_ptr<Searcher> allowed_only(const Learning& learning,
                                       std::unique_ptr<Searcher> searcher) {
  const Space& space = learning.space;
  if (space.requirements.empty() && space.derived.empty()) return searcher;
  return std::make_unique<AllowedOnly>(space, learning.seed, std::move(searcher));
}

// Only a searcher that learns gains from trying the cheap groups first.
SearchByGroup::Turns turns_for(const Config& config) {
  const std::int64_t groups = std::max<std::int64_t>(std::ssize(config.groups), 1),
                     share = config.trials / groups;
  // A budget may end the sweep before a longer lead is made up.
  const std::int64_t most = config.budget ? 1 : 8;
  return {share, config.search.learns
                     ? static_cast<int>(std::clamp<std::int64_t>(share / 6, 1, most))
                     : 0};
}

const std::vector<SearchAlgorithm> algorithms{
    {{.name = "grid", .source = PointSource::grid}, {"points"}, configure_grid},
    {{.name = "random"}, {"points"}, configure_random},
    {{.name = "sobol"}, {"points"}, configure_sobol},
    {{.name = "auto", .learns = true, .centred = true},
     {"points", "warm_start", "warm_trials", "startup"},
     configure_auto},
    {{.name = "gp", .learns = true, .centred = true},
     {"points", "warm_start", "warm_trials", "startup"},
     configure_gp},
    {{.name = "tpe", .learns = true},
     {"points", "warm_start", "warm_trials", "startup"},
     configure_tpe},
    {{.name = "cmaes", .learns = true},
     {"points", "warm_start", "warm_trials", "population"},
     configure_cmaes},
    {{.name = "list", .source = PointSource::list}, {"points"}, configure_list},
    {{.name = "python", .learns = true},
     {"points", "python", "interpreter", "timeout"},
     configure_python},
    {{.name = "optuna", .leaves_to_script = true}, {"points"}, configure_random},
};

}  // namespace

bool keep_stored_search(Document& document, const Document& stored) {
  const Value* began_with = stored.find(algorithm_key);
  // Without either key, the default is a grid in every release.
  const bool is_bounded = document.find({"sweep", "trials"}) ||
                          document.find({"sweep", "budget"}) || document.find({"stop", "after"});
  if (!began_with || document.find(algorithm_key) || !is_bounded ||
      to_plain_text(*began_with) == default_search)
    return false;
  document.put(algorithm_key, *began_with);
  return true;
}

void configure_search(Section& section, Document& document, const std::filesystem::path& base,
                      Config& config) {
  document.erase("search", "sobol_numbers");  // Version 0.1 wrote it into the stored config.
  if (!config.searches()) config.trials = 1;
  const bool open_ended =
      config.searches() && (config.trials > 0 || config.budget || config.stop_after);
  const SearchAlgorithm algorithm =
      choose_algorithm(section, algorithms, open_ended ? default_search : "grid", {"require"});
  config.search = algorithm.traits;
  const PointSource source = config.search.source;
  const bool draws = source == PointSource::draws;
  config.space_grows = config.space_grows && draws;
  if (config.trials == 0 && config.is_open_ended()) config.trials = most_trials / config.repeats;
  if (open_ended && !config.searches()) {
    section.reject("algorithm",
                   fmt::format("is {}, which needs the parameters in advance; declare them under "
                               "[params], or remove it",
                               config.search.name));
  }
  if (config.search.leaves_to_script && (!config.objective.returned || config.repeats > 1))
    section.reject("algorithm", "is optuna, which needs trial.optuna and no sweep.repeats");
  // A suggestion that is made early would lack what the trials ask for meanwhile.
  config.search.learns = config.search.learns || config.space_grows;
  using Rest = PointsFirst::Rest;
  const Rest rest = draws                         ? Rest::draws
                    : source == PointSource::grid ? Rest::lists
                    : config.scheduler.replays    ? Rest::replay
                                                  : Rest::none;
  std::vector<Params> points =
      read_points(section, base, config.space, rest == Rest::none, config.space_grows);
  const auto guess =
      source == PointSource::list ? std::nullopt : guessed_point(document, config.space);
  const Learning learning{.space = config.space,
                          .ranking = Ranking(config.objective),
                          .seed = config.seed,
                          .stops_are_setbacks = !document.find({"stop", "trial"}),
                          .may_repeat = config.scheduler.changes_params || config.space_grows,
                          .warm_start = read_warm_start(section, document, base, config)};
  const SearcherMaker make_algorithm = algorithm.configure(
      {section, document, base, static_cast<TrialId>(points.size()), guess}, config);
  if (config.trials == 0) {
    section.reject("algorithm",
                   fmt::format("is {}, which never runs out of points; say how many to try, "
                               "as in trials = 64 under [sweep], or set sweep.budget",
                               config.search.name));
  }
  if (draws && !config.space.allows(sample(config.space, Random(0)))) {
    section.reject("require",
                   "is not met by any of 10,000 random configurations; loosen it, or derive a "
                   "parameter from the others with expr");
  }
  const std::size_t listed = points.size();
  if (guess) points.insert(points.begin(), *guess);
  if (listed > 0 && std::ssize(points) > config.trials) {
    config.warnings.push_back(fmt::format(
        "sweep.trials is {}, so {} of the {} in search.points will not be tried; to try them all, "
        "raise it to {}",
        config.trials, std::ssize(points) - config.trials, listed, points.size()));
  }
  const auto proposer =
      config.scheduler.forecasts ? std::optional(proposer_for(algorithm, config)) : std::nullopt;
  const auto startup =
      section.find("startup") ? section.integer("startup", 1, most_trials) : std::nullopt;
  const auto make_one = [make_algorithm, grows = config.space_grows, proposer,
                         startup](const Learning& own) {
    std::unique_ptr<Searcher> searcher = std::make_unique<Adapting>(own, make_algorithm, grows);
    if (proposer)
      searcher =
          std::make_unique<CurveSearch>(own, *proposer, startup.value_or(0), std::move(searcher));
    return searcher;
  };
  config.make_searcher = [points = std::move(points), learning, make_one, rest,
                          groups = config.groups, turns = turns_for(config)] {
    const auto make_for_group = [=](const Learning& own) {
      return allowed_only(own, make_one(own));
    };
    std::unique_ptr<Searcher> searcher =
        groups.empty() || rest != Rest::draws
            ? make_one(learning)
            : std::make_unique<SearchByGroup>(learning, groups, turns, make_for_group);
    if (!points.empty() || rest != Rest::draws)
      searcher = std::make_unique<PointsFirst>(points, learning.space, learning.seed,
                                               std::move(searcher), rest);
    return allowed_only(learning, std::move(searcher));
  };
}

}  // namespace hpsweep

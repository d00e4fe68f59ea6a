#include "sweep/search/searcher.hpp"

#include <fmt/format.h>

#include "sweep/algorithm.hpp"
#include "sweep/config/params.hpp"
#include "sweep/search/grid.hpp"
#include "sweep/search/random.hpp"
#include "sweep/search/sobol.hpp"
#include "sweep/search/tpe.hpp"

namespace hpsweep {
namespace {

struct SearchAlgorithm {
  std::string name;
  std::vector<std::string> options;
  // config.trials is 0 on entry if the user gave none.
  void (*configure)(Section&, const Document&, Config&);
};

void configure_grid(Section& /*section*/, const Document& document, Config& config) {
  for (const Parameter& parameter : config.space) {
    if (parameter.size()) continue;
    document.reject_at(
        path_of_parameter(parameter.name),
        fmt::format("params.{} is continuous, so a grid cannot list it; give it a step or a "
                    "choice, or set sweep.trials and search.algorithm = \"random\"",
                    parameter.name));
  }
  config.trials =
      GridSearch::count(config.space, config.trials > 0 ? config.trials : most_trials + 1);
  if (config.trials > most_trials) {
    document.reject_at({"params"},
                       "the grid is past the limit of 10 million trials; make it "
                       "coarser, or set sweep.trials");
  }
  config.make_searcher = [space = config.space] { return std::make_unique<GridSearch>(space); };
}

void configure_random(Section& /*section*/, const Document& /*document*/, Config& config) {
  config.make_searcher = [space = config.space, seed = config.seed] {
    return std::make_unique<RandomSearch>(space, seed);
  };
}

void configure_sobol(Section& /*section*/, const Document& /*document*/, Config& config) {
  config.make_searcher = [space = config.space, seed = config.seed] {
    return std::make_unique<SobolSearch>(space, seed);
  };
}

void configure_tpe(Section& section, const Document& document, Config& config) {
  const int startup = section.integer("startup", 1, most_trials, 10).value();
  const Learning learning{config.space, config.objective, config.seed,
                          !document.find({"stop", "trial"})};
  config.make_searcher = [=] { return std::make_unique<TpeSearch>(learning, startup); };
}

const std::vector<SearchAlgorithm> algorithms{
    {"grid", {}, configure_grid},
    {"random", {}, configure_random},
    {"sobol", {}, configure_sobol},
    {"tpe", {"startup"}, configure_tpe},
};

}  // namespace

void configure_search(Section& section, const Document& document, Config& config) {
  if (!config.searches()) config.trials = 1;
  const bool open_ended = config.searches() && config.trials > 0;
  const SearchAlgorithm algorithm =
      choose_algorithm(section, algorithms, open_ended ? "tpe" : "grid");
  config.search = algorithm.name;
  algorithm.configure(section, document, config);
  if (config.trials == 0) {
    section.reject("algorithm",
                   fmt::format("is {}, which never runs out of points; say how many to try, "
                               "as in trials = 64 under [sweep]",
                               algorithm.name));
  }
}

}  // namespace hpsweep

#include "sweep/policy/schedule/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/algorithm.hpp"
#include "sweep/policy/schedule/asha.hpp"
#include "sweep/policy/schedule/by_group.hpp"
#include "sweep/policy/schedule/forecasting.hpp"
#include "sweep/policy/schedule/median.hpp"
#include "sweep/policy/schedule/pbt.hpp"
#include "sweep/policy/schedule/promoting_asha.hpp"
#include "sweep/policy/schedule/replay.hpp"

namespace hpsweep {
namespace {

struct ScheduleAlgorithm {
  SchedulerTraits traits;  // Its options may change them.
  std::vector<std::string> options;
  void (*configure)(Section&, Config&);
};

constexpr int unlimited = std::numeric_limits<int>::max();

// Lets every trial run to its end.
class Fifo final : public Scheduler {
 public:
  [[nodiscard]] double next_judged(TrialId /*trial*/) const override { return INFINITY; }
};

void configure_fifo(Section& /*section*/, Config& config) {
  config.make_scheduler = [] { return std::make_unique<Fifo>(); };
}

void configure_forecasting(Section& section, Config& config) {
  const double grace = config.objective.progress.read_amount(section, "grace").value_or(0);
  config.make_scheduler = [=] { return std::make_unique<Forecasting>(grace); };
}

// An epoch is a natural first rung, and a token or a second is none. There the default is about a
// 64th of the limit, from which whole powers of the reduction lead to that limit.
std::optional<double> read_grace(Section& section, const Progress& progress, double reduction) {
  if (const auto given = progress.read_amount(section, "grace")) return given;
  if (progress.kind == Progress::Kind::epochs) section.note("grace", {std::int64_t{1}});
  if (progress.kind == Progress::Kind::epochs || !progress.least_limit) return std::nullopt;
  const double powers = std::floor(std::log(64.5) / std::log(reduction));
  return *progress.least_limit / std::pow(reduction, std::max(powers, 1.0));
}

// No trial gets further. A formula's greatest value is unknown, and a trial's last report is not
// judged in any case.
double greatest_progress(const Config& config) {
  const Progress& progress = config.objective.progress;
  const auto* limit = std::get_if<double>(&progress.max);
  const bool counts_epochs = progress.kind == Progress::Kind::epochs && config.epochs;
  return std::min(limit ? *limit : INFINITY, counts_epochs ? 1.0 * *config.epochs : INFINITY);
}

void configure_asha(Section& section, Config& config) {
  const double reduction = section.number("reduction", 4).value();
  if (reduction <= 1) section.reject_value("reduction", "a number above 1, such as 2 or 4");
  const auto grace = read_grace(section, config.objective.progress, reduction);
  const Rungs rungs(grace.value_or(1), reduction, greatest_progress(config), !grace);
  const bool scalar = config.objective.scalar();
  config.make_scheduler = [=] { return std::make_unique<Asha>(rungs, scalar); };
  config.scheduler.pauses_trials = section.flag("promote", false);
  if (!config.scheduler.pauses_trials) return;
  if (!config.trial.entry.patterns.empty() && config.trial.entry.checkpoint.empty()) {
    section.reject("promote",
                   "needs checkpoints; name what the command saves in trial.checkpoint, or remove "
                   "scheduler.promote");
  }
  config.make_scheduler = [=] { return std::make_unique<PromotingAsha>(rungs, scalar); };
}

void configure_median(Section& section, Config& config) {
  if (!config.objective.others.empty()) {
    section.reject("algorithm",
                   "is median, which compares one metric, but sweep.metric has several; use asha");
  }
  const double grace = read_grace(section, config.objective.progress, 4).value_or(0);
  config.make_scheduler = [=] { return std::make_unique<MedianStopping>(grace); };
}

std::vector<std::string> read_mutable(Section& section, const Config& config) {
  const Space& space = config.space;
  std::vector<std::string> names = section.texts("mutate"), searched;
  const bool by_default = !section.find("mutate");
  for (const Parameter& parameter : space) {
    if (parameter.searched()) searched.push_back(parameter.name);
    if (by_default && !parameter.size()) names.push_back(parameter.name);
  }
  if (names.empty()) {
    section.reject("mutate",
                   "is needed, because no parameter is continuous; list the searched parameters "
                   "that may change, but none that sets the shapes of the model's weights");
  }
  for (const std::string& name : names) {
    if (std::ranges::count(config.objective.group_by, name) > 0)
      section.reject("mutate",
                     fmt::format("names {}, which sweep.group_by names too; remove it", name));
    if (std::ranges::count(searched, name) > 0) continue;
    if (std::ranges::count(space.derived, name, &Parameter::name) > 0) {
      section.reject("mutate", fmt::format("names {}, which is derived; name the parameters that "
                                           "it is derived from, and it will follow them",
                                           name));
    }
    section.reject(
        "mutate",
        fmt::format("names {}, which is not searched; give it a range{}", first_line(name, 60),
                    searched.empty() ? "" : ", or " + suggestion(name, searched)));
  }
  std::ranges::sort(names);
  section.note("mutate", {join(names)});
  return names;
}

double read_interval(Section& section, const Progress& progress) {
  if (const auto given = progress.read_amount(section, "interval")) return *given;
  if (progress.kind == Progress::Kind::epochs) {
    section.note("interval", {std::int64_t{1}});
    return 1;
  }
  if (!progress.least_limit) {
    section.reject("interval", fmt::format("is missing; say after how many {} trials are to be "
                                           "compared, or set sweep.max_progress",
                                           progress.name));
  }
  return *progress.least_limit / 10;
}

void configure_pbt(Section& section, Config& config) {
  if (config.trial.entry.kind == Entry::Kind::command) {
    section.reject("algorithm",
                   "is pbt, which does not work with a command, since that would load the copied "
                   "trial's learning rate and epoch with its weights; make the trial a Python "
                   "function or a plugin, or use asha");
  }
  if (config.objective.mean) {
    section.reject(
        "algorithm",
        R"(is pbt, whose trials change from epoch to epoch, so their mean says nothing; use asha, or remove score = "mean")");
  }
  const Pbt::Options options{
      read_interval(section, config.objective.progress), section.number("quantile", 0.25).value(),
      section.number("resample", 0.25).value(), read_mutable(section, config)};
  if (!(options.quantile > 0 && options.quantile <= 0.5))
    section.reject_value("quantile", "above 0, and 0.5 at most");
  if (options.resample < 0 || options.resample > 1)
    section.reject_value("resample", "a probability from 0 to 1");
  config.make_scheduler = [space = config.space, seed = config.seed, options] {
    return std::make_unique<Pbt>(space, seed, options);
  };
}

bool replays_a_list(const Section& section, const Config& config) {
  return config.scheduler.replays && config.search.source == PointSource::list &&
         !section.find("changes");
}

void configure_replay(Section& section, Config& config) {
  config.trial_seed = section.integer("trial_seed", 0, unlimited);
  std::map<int, Params> changes;
  if (const Value* given = section.find("changes")) {
    const char* wanted = R"(a table of parameters by epoch, such as { 5 = { lr = 0.01 } })";
    if (!as<Value::Table>(*given)) section.reject_value("changes", wanted);
    for (const auto& [epoch, params] : *as<Value::Table>(*given)) {
      if (!(parse_number<int>(epoch) > 0) || !as<Params>(params))
        section.reject_value("changes", wanted);
      changes[*parse_number<int>(epoch)] = *as<Params>(params);
    }
    if (!config.trial.entry.checkpoint.empty())
      section.reject("changes",
                     "would be undone by the checkpoint that the command loads; make the trial a "
                     "Python function or a plugin");
    section.note("changes", *given);
  }
  if (const Value* given = section.find("original_trials")) {
    const auto* list = as<Value::List>(*given);
    if (!list || !std::ranges::all_of(*list, as<std::int64_t>))
      section.reject_value("original_trials", "a list of trials' numbers");
    for (const Value& trial : *list) config.original_trials.push_back(*as<std::int64_t>(trial));
    section.note("original_trials", *given);
  }
  if (config.trials > 1 && !replays_a_list(section, config))
    section.reject("algorithm",
                   "is replay, which trains one model; make every parameter a constant");
  config.scheduler.pauses_trials = config.scheduler.changes_params = !changes.empty();
  config.make_scheduler = [space = config.space, changes] {
    return std::make_unique<Replay>(space, changes);
  };
}

// Within a small number of trials, stopping some finds less. Within a budget it pays for more.
std::string default_scheduler(const Config& config) {
  return config.budget && config.searches() && config.repeats == 1 ? "auto" : "fifo";
}

// A group's defaults follow its own limit, which may be many times another group's.
void give_each_group_its_own(const ScheduleAlgorithm& algorithm, const Section& section,
                             Config& config) {
  using Maker = decltype(config.make_scheduler);
  std::vector<std::pair<Params, Maker>> makers;
  Config own = config;
  Progress& progress = own.objective.progress;
  for (const Params& group : config.groups) {
    Section unnoted = section;
    if (progress.has_limit())
      progress.least_limit = least_limit_in(pinned(config.space, group), progress, unnoted);
    algorithm.configure(unnoted, own);
    makers.emplace_back(group, own.make_scheduler);
  }
  config.make_scheduler = [makers, for_earlier_groups = config.make_scheduler] {
    return std::make_unique<SchedulerByGroup>([=](const Params& group) {
      const auto maker = std::ranges::find(makers, group, &std::pair<Params, Maker>::first);
      return maker != makers.end() ? maker->second() : for_earlier_groups();
    });
  };
}

const std::vector<ScheduleAlgorithm> algorithms{
    {{.name = "fifo", .intervenes = false}, {}, configure_fifo},
    {{.name = "auto", .forecasts = true}, {"grace"}, configure_forecasting},
    {{.name = "asha", .pausing_option = "promote"},
     {"grace", "reduction", "promote"},
     configure_asha},
    {{.name = "median"}, {"grace"}, configure_median},
    {{.name = "pbt", .pauses_trials = true, .changes_params = true},
     {"interval", "quantile", "resample", "mutate"},
     configure_pbt},
    {{.name = "optuna", .intervenes = false, .leaves_to_script = true}, {}, configure_fifo},
    {{.name = "replay", .replays = true},
     {"trial_seed", "changes", "original_trials"},
     configure_replay},
};

}  // namespace

SchedulerTraits scheduler_traits(const Document& document, const Config& config) {
  const Value* named = document.find({"scheduler", "algorithm"});
  const std::string name =
      named ? lower_case(trim(to_plain_text(*named))) : default_scheduler(config);
  const auto row =
      std::ranges::find(algorithms, name, [](const auto& it) { return it.traits.name; });
  return (row == algorithms.end() ? algorithms.front() : *row).traits;
}

bool keep_stored_scheduler(Document& document, const Document& stored) {
  const KeyPath key{"scheduler", "algorithm"}, budget{"sweep", "budget"};
  const Value* last = stored.find(key);
  if (!last || document.find(key)) return false;
  const std::string name = to_plain_text(*last);
  if (name != "auto" && (name != "fifo" || !document.find(budget))) return false;
  document.put(key, *last);
  return true;
}

void configure_scheduler(Section& section, Config& config) {
  const ScheduleAlgorithm algorithm =
      choose_algorithm(section, algorithms, default_scheduler(config), {"when_asked"});
  config.scheduler = algorithm.traits;
  config.scheduler.waits_to_be_asked =
      section.find("when_asked") && section.flag("when_asked", false);
  if (!config.objective.returned &&
      (config.scheduler.leaves_to_script || section.find("when_asked")))
    section.reject(section.find("when_asked") ? "when_asked" : "algorithm",
                   "needs trial.optuna; remove it");
  if (config.repeats > 1 && config.scheduler.intervenes && !replays_a_list(section, config)) {
    section.reject("algorithm",
                   fmt::format("is {}, which would treat a configuration's repeats differently and "
                               "spoil their mean; use fifo, or remove sweep.repeats",
                               config.scheduler.name));
  }
  algorithm.configure(section, config);
  if (!config.groups.empty() && config.scheduler.intervenes)
    give_each_group_its_own(algorithm, section, config);
  if (config.objective.returned && config.scheduler.pauses_trials) {
    const std::string& option = config.scheduler.pausing_option;
    section.reject(option.empty() ? "algorithm" : option,
                   "needs checkpoints, which an Optuna objective does not make; use asha without "
                   "promote, or median");
  }
}

}  // namespace hpsweep

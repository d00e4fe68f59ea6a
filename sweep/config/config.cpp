#include "sweep/config/config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/base/text.hpp"
#include "sweep/config/entry.hpp"
#include "sweep/config/grouping.hpp"
#include "sweep/config/params.hpp"
#include "sweep/config/requirements.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t largest_count = 1'000'000'000;

// The tables and their keys. Where none are listed, the table's reader knows them.
const std::map<std::string, std::vector<std::string>> known_tables{
    {"sweep",
     {"name", "directory", "metric", "mode", "trials", "repeats", "epochs", "score", "seed",
      "time_limit", "give_up_after", "constraints", "progress", "max_progress", "window", "budget",
      "group_by"}},
    {"trial", {"plugin",        "python",        "command",          "optuna",
               "ranks",         "gpus_per_rank", "limit_gpu_memory", "timeout",
               "stall_timeout", "retries",       "interpreter",      "wrapper",
               "env",           "cwd",           "inputs",           "reuse",
               "stop_grace",    "metrics",       "snapshot",         "rank_variables",
               "preload",       "combine",       "checkpoint",       "checkpoint_order"}},
    {"data", {"format", "path", "validation", "limit_batches"}},
    {"params", {}},
    {"search", {}},
    {"scheduler", {}},
    {"stop", {"trial", "sweep", "patience", "after"}},
    {"checkpoint", {"interval", "keep"}},
    {"affinity", {"ignore", "bind"}},
    {"slurm", {}},
    {"output", {"tensorboard"}}};

void refuse_misplaced(const Document& document, const KeyPath& path) {
  for (const auto& [table, keys] : known_tables) {
    if (std::ranges::count(keys, path.back()) == 0) continue;
    document.reject_at(path,
                       fmt::format("unknown key {}; move it under [{}]", key_text(path), table));
  }
}

void check_keys(Document& document) {
  for (const auto& [name, value] : document.root()) {
    if (!known_tables.contains(name)) {
      if (!as<Value::Table>(value)) refuse_misplaced(document, {name});
      std::vector<std::string> names;
      names.reserve(known_tables.size());
      for (const auto& table : known_tables) names.push_back(table.first);
      document.reject_at(
          {name}, fmt::format("unknown table [{}]; {}", toml_key(name), suggestion(name, names)));
    }
    const Section section(document, name);
    const auto& keys = known_tables.at(name);
    if (keys.empty()) continue;
    for (const Value::Entry& entry : section.entries()) {
      if (!nearest_word(entry.name, keys)) refuse_misplaced(document, {name, entry.name});
    }
    section.allow(keys);
  }
}

// Adds the section's wanted keys to the settings that a resume must not change.
void mark_fixed(Config& config, const Section& section,
                const std::function<bool(const std::string&)>& wanted) {
  for (const Value::Entry& entry : section.noted()) {
    if (wanted(entry.name.substr(entry.name.find('.') + 1))) config.fixed.push_back(entry);
  }
}

std::optional<double> unless_zero(std::optional<double> seconds) {
  return seconds == 0 ? std::nullopt : seconds;
}

void read_sweep(Document& document, const fs::path& file, Config& config) {
  Section sweep(document, "sweep");
  config.name = sweep.text("name").value_or(valid_utf8(file.stem().string()));
  if (first_line(config.name, 200) != config.name) {
    sweep.reject("name", "must be one line of up to 200 printable characters; shorten it");
  }
  sweep.store("name", {config.name});
  config.directory =
      sweep.path("directory", file.parent_path())
          .value_or((file.parent_path() / ("runs/" + config.name)).lexically_normal());
  sweep.store("directory", {config.directory.string()});

  config.repeats = sweep.integer("repeats", 1, 10'000, 1).value();
  config.seeds_by_repeat = sweep.find("repeats") != nullptr;
  const bool is_optuna = document.find({"trial", "optuna"}) != nullptr;
  config.space_grows =
      is_optuna && (sweep.find("trials") || sweep.find("budget") || config.stop_after);
  config.objective = read_objective(document, sweep, is_optuna || !config.trains_one_model());
  config.objective.returned = is_optuna;
  if (is_optuna && (config.objective.best_epoch || config.objective.averages()))
    sweep.reject(config.objective.window > 1 ? "window" : "score",
                 "cannot go with trial.optuna, because the objective's return value is the score; "
                 "remove it");
  if (is_optuna && !config.space_grows && !document.find({"params"}))
    sweep.reject("trials", "is missing; say how often to call the objective, as in trials = 100");

  config.trials_asked = sweep.integer("trials", 1, most_trials);
  config.trials = config.trials_asked.value_or(0);
  config.epochs = sweep.integer("epochs", 1, largest_count);
  config.seed = sweep.integer("seed", 0, std::numeric_limits<std::int64_t>::max(), 0).value();
  config.time_limit = unless_zero(sweep.duration("time_limit"));
  config.budget = read_budget(sweep);
  config.give_up_after = sweep.integer("give_up_after", 0, largest_count, 5).value();
  mark_fixed(config, sweep, [](const std::string& key) {
    return key == "metric" || key == "mode" || key == "score" || key == "seed" || key == "epochs" ||
           key == "constraints" || key == "window";
  });
}

void read_progress_keys(Section sweep, Config& config) {
  const Progress& progress = config.objective.progress = read_progress(sweep, config.space);
  if (progress.kind == Progress::Kind::metric && progress.name == config.objective.metric) {
    sweep.reject("progress",
                 R"(is also sweep.metric; name a number that counts training, such as "step")");
  }
  if (progress.kind != Progress::Kind::epochs)
    config.fixed.push_back({"sweep.progress", {progress.name}});
  mark_fixed(config, sweep, [](const std::string& key) { return key == "max_progress"; });
}

void read_trial(Section section, const fs::path& base, Config& config) {
  TrialConfig& trial = config.trial;
  read_entry(section, base, config);
  if (const auto combine = section.keyword("combine", {"mean", "first"}))
    trial.combine = combine == "mean" ? Combine::mean : Combine::first;
  trial.limit_gpu_memory = section.flag("limit_gpu_memory", false);
  trial.timeout = unless_zero(section.duration("timeout"));
  trial.stall_timeout = section.duration("stall_timeout");
  trial.retries = section.integer("retries", 0, largest_count, 0).value();
}

void read_data(Section section, const fs::path& base, Config& config) {
  if (section.entries().empty()) return;
  DataConfig& data = config.data.emplace();
  data.format = section.keyword("format", {"idx", "cifar10", "hdf5"}, "idx").value();
  const auto path = section.path("path", base);
  if (!path) section.reject("path", "is missing; name the directory or file that holds the data");
  data.path = *path;
  const Value* validation = section.find("validation");
  if (validation && lower_case(trim(to_plain_text(*validation))) == "test") {
    section.note("validation", {"test"});
  } else {
    const double amount = validation ? as_number(*validation).value_or(0) : 0.1;
    if (!(amount > 0) || (amount >= 1 && !as_integer({amount}))) {
      section.reject_value("validation",
                           R"(a count such as 5000, a fraction such as 0.1, or "test")");
    }
    data.validation = section.number("validation", amount);
  }
  data.limit_batches = section.integer("limit_batches", 1, largest_count);
  mark_fixed(config, section, [](const std::string& key) { return key != "path"; });
}

void read_checkpoint(Section section, Config& config) {
  config.checkpoint_interval = section.duration("interval", 600).value();
  const Value* keep = section.find("keep");
  const bool all = keep && lower_case(trim(to_plain_text(*keep))) == "all";
  if (keep && !all && !as_integer(*keep)) section.reject_value("keep", R"(a count, or "all")");
  config.keep = all ? largest_count : section.integer("keep", 0, largest_count, 3).value();
  config.keep_front = !keep && !config.objective.others.empty();
}

}  // namespace

bool Config::searches() const {
  return space_grows || std::ranges::any_of(space, &Parameter::searched);
}

std::optional<int> max_epochs(const Config& config, const Params& params) {
  const Progress& progress = config.objective.progress;
  const auto limit =
      progress.kind == Progress::Kind::epochs ? progress.limit(params) : std::nullopt;
  if (!limit) return config.epochs;
  const double most = config.epochs.value_or(largest_count);
  return static_cast<int>(std::isnan(*limit) ? most : std::clamp(std::ceil(*limit), 1.0, most));
}

Config read_config(Document& document, const fs::path& file, const AlgorithmReaders& algorithms) {
  if (file.empty()) document.mark_as_stored();
  check_keys(document);
  Config config;
  config.space = read_space(document);
  config.stop_after = unless_zero(Section(document, "stop").duration("after"));
  read_sweep(document, file, config);
  read_trial({document, "trial"}, file.parent_path(), config);
  read_data({document, "data"}, file.parent_path(), config);

  Section search(document, "search"), scheduler(document, "scheduler");
  read_requirements(document, search, config.space);
  Section sweep(document, "sweep"), trial(document, "trial");
  read_progress_keys(sweep, config);
  config.trial.sizing = read_sizing(trial, config.space);
  read_grouping(sweep, config);
  algorithms.search(search, document, file.parent_path(), config);
  if (config.all_trials() > most_trials) {
    document.reject_at(
        {"sweep", "repeats"},
        "sweep.repeats takes the sweep past the limit of 10 million trials; lower it");
  }
  algorithms.scheduler(scheduler, config);
  for (const Section* section : {&search, &scheduler}) {
    mark_fixed(config, *section, [](const std::string&) { return true; });
  }

  config.trial_rules = read_thresholds(document, {"stop", "trial"});
  config.sweep_rules = read_thresholds(document, {"stop", "sweep"});
  config.patience = Section(document, "stop").integer("patience", 1, most_trials);
  read_checkpoint({document, "checkpoint"}, config);
  Section affinity(document, "affinity");
  for (const std::string& code : affinity.texts("ignore")) {
    config.ignored_findings.push_back(lower_case(trim(code)));
  }
  config.bind = affinity.flag("bind", true);
  Section slurm(document, "slurm");
  // sbatch expands nothing in its own lines.
  for (const char* key : {"output", "error", "input", "chdir"}) {
    const Value* value = slurm.find(key);
    const auto* text = value ? as<std::string>(*value) : nullptr;
    if (text && text->find_first_of("$~") != text->npos) slurm.path(key, file.parent_path());
  }
  config.slurm = slurm.entries();
  config.tensorboard = Section(document, "output").flag("tensorboard", false);
  return config;
}

}  // namespace hpsweep

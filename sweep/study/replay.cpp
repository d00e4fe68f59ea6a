#include "sweep/study/replay.hpp"

#include <algorithm>
#include <set>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/params.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/history/spaces.hpp"
#include "sweep/policy/search/points.hpp"
#include "sweep/study/configure.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {
namespace {

// A derived parameter keeps its formula, so that it follows a --set of its inputs. But a trial from
// before a change may have had another formula.
const Parameter* formula_behind(const std::string& name, const Params& params, const Space& space) {
  const auto derived = std::ranges::find(space.derived, name, &Parameter::name);
  const Value* value = find_named(params, name);
  const bool fits = derived != space.derived.end() && derived->when.empty() && value &&
                    std::get<Expression>(derived->domain).evaluate(params) == *value;
  return fits ? &*derived : nullptr;
}

Value declaration_in_replay(const Value::Entry& entry, const Params& params, const Space& space) {
  if (const Parameter* derived = formula_behind(entry.name, params, space))
    return declaration(*derived);
  // A table would be read as a namespace.
  const bool is_table = as<Value::Table>(entry.value) && !is_none(entry.value);
  return is_table ? Value{Value::Table{{"choice", {Value::List{entry.value}}}}} : entry.value;
}

// A command may name a parameter that the trial lacks, so that name has to stay declared. It gets a
// condition that never holds, and a formula, so that the replay searches nothing.
void declare_missing(Value::Table& params, const Config& config) {
  const auto constant = std::ranges::find_if(
      params, [](const Value::Entry& entry) { return !as<Value::Table>(entry.value); });
  const Entry& entry = config.trial.entry;
  const bool has_templates = !entry.command.empty() || !entry.wrapper.empty() || !entry.env.empty();
  if (!has_templates || constant == params.end()) return;
  const Value never{Value::Table{{constant->name, {Value::List{}}}}};
  for (const Parameter& parameter : config.space.all()) {
    if (!find_named(params, parameter.name))
      params.push_back({parameter.name, {Value::Table{{"expr", {"0 > 1"}}, {"when", never}}}});
  }
}

void erase_keys(Value::Table& root, const std::string& table, const std::set<std::string>& keys) {
  if (Value* found = find_named(root, table)) {
    std::erase_if(std::get<Value::Table>(found->data),
                  [&](const Value::Entry& entry) { return keys.contains(entry.name); });
  }
}

// The sweep's stored config, with the caller's --set sweep.seed.
Config config_to_replay(const History& history, const std::vector<std::string>& overrides) {
  const std::string& stored = history.jobs().last_launch()->config;
  Config config = read_stored_config(stored);
  Document overridden(stored, "the config in the journal");
  for (const std::string& assignment : overrides) overridden.override_with(assignment);
  if (const Value* seed = overridden.find({"sweep", "seed"}))
    config.seed = as_integer(*seed).value_or(0);
  return config;
}

Document document_in(const History& history, const std::filesystem::path& directory) {
  Document document(history.jobs().last_launch()->config, "the config in the journal");
  document.put({"sweep", "directory"}, {directory.string()});
  document.put({"sweep", "name"}, {valid_utf8(directory.filename().string())});
  return document;
}

// [params] for several trials: a choice where their values differ, or where the sweep searched.
Value::Table declarations_for(const std::vector<const Params*>& trials, const Space& space) {
  Value::Table declarations;
  const std::vector<std::string> searched = searched_names(space);
  for (const Params* first : trials) {
    for (const Value::Entry& entry : *first) {
      if (find_named(declarations, entry.name)) continue;
      Value::List values;
      bool all_have_it = true, all_derive_it = true;
      for (const Params* params : trials) {
        const Value* value = find_named(*params, entry.name);
        if (value && std::ranges::count(values, *value) == 0) values.push_back(*value);
        all_have_it = all_have_it && value;
        all_derive_it = all_derive_it && formula_behind(entry.name, *params, space);
      }
      const bool is_constant = values.size() == 1 && all_have_it &&
                               std::ranges::count(searched, entry.name) == 0 &&
                               !formula_behind(entry.name, *first, space);
      declarations.push_back({entry.name, is_constant || all_derive_it
                                              ? declaration_in_replay(entry, *first, space)
                                              : Value{Value::Table{{"choice", {values}}}}});
    }
  }
  return declarations;
}

// A command may name a parameter that none of the trials has, so it stays declared. One that is
// newer than a trial gets a guess, which that trial is given if the code fails without it.
void declare_lacking(Value::Table& declarations, const std::vector<const Params*>& trials,
                     const Space& space) {
  for (const Parameter& parameter : space.all()) {
    const bool is_new = !std::holds_alternative<Expression>(parameter.domain) &&
                        std::ranges::any_of(trials, [&](const Params* params) {
                          return parameter.active(*params) && !find_named(*params, parameter.name);
                        });
    Value* declared = find_named(declarations, parameter.name);
    if (declared && !is_new) continue;
    const Value value = is_new ? likeliest_value(parameter) : Value{false};
    Choice choice;
    if (declared) choice.options = *as<Value::List>(as<Value::Table>(*declared)->front().value);
    if (std::ranges::count(choice.options, value) == 0) choice.options.push_back(value);
    const Value whole =
        declaration({parameter.name, choice, {}, is_new ? std::optional(value) : std::nullopt});
    declared ? void(*declared = whole) : declarations.push_back({parameter.name, whole});
  }
}

}  // namespace

std::vector<Stage> lineage(const History& history, TrialId trial) {
  std::vector<Stage> stages;
  int last_epoch = history[trial].epochs();
  int index = -1;
  for (const int own : history[trial].copies) {
    if (history.checkpoints().copies()[own]->epoch < last_epoch)
      index = own;  // Not one that still lies ahead.
  }
  while (index >= 0) {
    const Copy& copy = *history.checkpoints().copies()[index];
    if (last_epoch > copy.epoch) stages.push_back({trial, copy.epoch + 1, last_epoch, copy.params});
    std::tie(trial, last_epoch, index) = std::tuple(copy.donor, copy.donor_epoch, copy.donor_copy);
  }
  stages.push_back({trial, 1, last_epoch, history.checkpoints().params_at(history[trial], 0)});
  std::ranges::reverse(stages);
  return stages;
}

std::string replay_config(const History& history, TrialId trial,
                          const std::filesystem::path& directory,
                          const std::vector<std::string>& overrides) {
  const Config config = config_to_replay(history, overrides);
  const std::vector<Stage> stages = lineage(history, trial);

  Value::Table params, changes;
  for (const Value::Entry& entry : stages[0].params) {
    params.push_back({entry.name, declaration_in_replay(entry, stages[0].params, config.space)});
  }
  declare_missing(params, config);
  int epochs = 0;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    Params changed = stages[i].params;
    std::erase_if(changed, [&](const Value::Entry& entry) {
      return i == 0 || std::ranges::count(stages[i - 1].params, entry) > 0;
    });
    if (!changed.empty()) changes.push_back({std::to_string(epochs), {changed}});
    epochs += stages[i].last_epoch - stages[i].first_epoch + 1;
  }

  Document document = document_in(history, directory);
  if (stages.size() > 1 && !history[trial].is_measured())
    document.put({"sweep", "epochs"}, {std::int64_t{epochs}});
  if (config.keep == 0) document.put({"checkpoint", "keep"}, {std::int64_t{1}});
  document.put({"params"}, {params});
  document.put({"search"}, {Value::Table{}});
  const auto seed = static_cast<std::int64_t>(seed_of(config, history[stages[0].trial]));
  document.put(
      {"scheduler"},
      {Value::Table{{"algorithm", {"replay"}}, {"trial_seed", {seed}}, {"changes", {changes}}}});

  Value::Table tables = document.root();
  erase_keys(tables, "sweep", {"trials", "repeats", "budget", "group_by"});
  erase_keys(tables, "stop", {"patience", "after"});
  return toml_text(tables);
}

std::vector<TrialId> top_trials(const History& history, int repeats, std::size_t most) {
  std::vector<TrialId> ranked;
  if (has_no_repeats(history, repeats)) {
    ranked = history.best(history.size());
  } else {
    for (const RepeatSummary& sum : best_configurations(history, repeats, history.size()))
      ranked.push_back(sum.scored.front());
  }
  std::vector<TrialId> top;
  std::set<std::string> seen;
  std::vector<std::size_t> taken(history.groups().size());
  for (const TrialId id : ranked) {
    if (taken[history[id].group] == most) continue;
    if (!history[id].ended() || !seen.insert(to_toml({history[id].params})).second) continue;
    if (!history[id].copies.empty()) {
      reject(
          "trial {0} changed its parameters as it trained, so it has no one configuration; replay "
          "it alone with another seed, as in: hpsweep replay DIR {0} --fresh --set sweep.seed=1",
          id);
    }
    top.push_back(id);
    ++taken[history[id].group];
  }
  if (top.empty()) reject("no trial has ended with a score yet; replay the best once some have");
  return top;
}

std::string top_replay_config(const History& history, const std::vector<TrialId>& trials,
                              int repeats, const std::filesystem::path& directory,
                              const std::vector<std::string>& overrides) {
  Config config = config_to_replay(history, overrides);
  config.space = space_in_force(config, history);
  std::vector<const Params*> all_params;
  Value::List originals;
  for (const TrialId id : trials) {
    all_params.push_back(&history[id].params);
    originals.push_back({std::int64_t{id}});
  }
  Value::Table declarations = declarations_for(all_params, config.space);
  // A point has only the values of choices, and not those that a --set replaces.
  std::set<std::string> chosen;
  for (const auto& [name, value] : declarations) {
    if (as<Value::Table>(value) && find_named(*as<Value::Table>(value), "choice"))
      chosen.insert(name);
  }
  Document overridden("", "--set");
  for (const std::string& assignment : overrides) overridden.override_with(assignment);
  Value::List points;
  for (const Params* params : all_params) {
    Params point = *params;
    std::erase_if(point, [&](const Value::Entry& entry) {
      return !chosen.contains(entry.name) || overridden.find({"params", entry.name});
    });
    points.push_back({std::move(point)});
  }
  if (!config.objective.returned) declare_lacking(declarations, all_params, config.space);

  Document document = document_in(history, directory);
  document.put({"sweep", "repeats"}, {std::int64_t{repeats}});
  document.put({"params"}, {declarations});
  document.put({"search"}, {Value::Table{{"algorithm", {"list"}}, {"points", {points}}}});
  const auto seed = static_cast<std::int64_t>(Random(config.seed).fork("top").next() >> 33);
  document.put({"scheduler"}, {Value::Table{{"algorithm", {"replay"}},
                                            {"trial_seed", {seed}},
                                            {"original_trials", {originals}}}});
  Value::Table tables = document.root();
  erase_keys(tables, "sweep", {"trials", "budget"});
  erase_keys(tables, "stop", {"sweep", "patience", "after"});  // Each would end it early.
  return toml_text(tables);
}

}  // namespace hpsweep

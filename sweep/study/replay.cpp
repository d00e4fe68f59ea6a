#include "sweep/study/replay.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/config/params.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/study/configure.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {
namespace {

// A derived parameter keeps its formula, so that it follows a --set of its inputs.
Value declaration_in_replay(const Value::Entry& entry, const Params& params, const Space& space) {
  const auto derived = std::ranges::find(space.derived, entry.name, &Parameter::name);
  if (derived != space.derived.end() && derived->when.empty() &&
      std::ranges::all_of(std::get<Expression>(derived->domain).inputs(),
                          [&](const std::string& input) { return find_named(params, input); })) {
    return declaration(*derived);
  }
  // A table would be read as a namespace.
  const bool is_table = as<Value::Table>(entry.value) && !is_none(entry.value);
  return is_table ? Value{Value::Table{{"choice", {Value::List{entry.value}}}}} : entry.value;
}

}  // namespace

std::vector<Stage> lineage(const History& history, TrialId trial) {
  std::vector<Stage> stages;
  int last_epoch = history[trial].epochs();
  int index = -1;
  for (const int own : history[trial].copies) {
    if (history.copies()[own]->epoch < last_epoch) index = own;  // Not one that still lies ahead.
  }
  while (index >= 0) {
    const Copy& copy = *history.copies()[index];
    if (last_epoch > copy.epoch) stages.push_back({trial, copy.epoch + 1, last_epoch, copy.params});
    std::tie(trial, last_epoch, index) = std::tuple(copy.donor, copy.donor_epoch, copy.donor_copy);
  }
  stages.push_back({trial, 1, last_epoch, history.params_at(history[trial], 0)});
  std::ranges::reverse(stages);
  return stages;
}

std::string replay_config(const History& history, TrialId trial,
                          const std::filesystem::path& directory,
                          const std::vector<std::string>& overrides) {
  const std::string& stored = history.last_launch()->config;
  Config config = read_stored_config(stored);
  Document overridden(stored, "the config in the journal");
  for (const std::string& assignment : overrides) overridden.override_with(assignment);
  if (const Value* seed = overridden.find({"sweep", "seed"}))
    config.seed = as_integer(*seed).value_or(0);
  const std::vector<Stage> stages = lineage(history, trial);

  Value::Table params, changes;
  for (const Value::Entry& entry : stages[0].params) {
    params.push_back({entry.name, declaration_in_replay(entry, stages[0].params, config.space)});
  }
  int epochs = 0;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    Params changed = stages[i].params;
    std::erase_if(changed, [&](const Value::Entry& entry) {
      return i == 0 || std::ranges::count(stages[i - 1].params, entry) > 0;
    });
    if (!changed.empty()) changes.push_back({std::to_string(epochs), {changed}});
    epochs += stages[i].last_epoch - stages[i].first_epoch + 1;
  }

  Document document(stored, "the config in the journal");
  document.put({"sweep", "directory"}, {directory.string()});
  document.put({"sweep", "name"}, {valid_utf8(directory.filename().string())});
  if (stages.size() > 1) document.put({"sweep", "epochs"}, {std::int64_t{epochs}});
  if (config.keep == 0) document.put({"checkpoint", "keep"}, {std::int64_t{1}});
  document.put({"params"}, {params});
  document.put({"search"}, {Value::Table{}});
  const auto seed = static_cast<std::int64_t>(seed_of(config, history[stages[0].trial]));
  document.put(
      {"scheduler"},
      {Value::Table{{"algorithm", {"replay"}}, {"trial_seed", {seed}}, {"changes", {changes}}}});

  Value::Table tables = document.root();
  std::erase_if(std::get<Value::Table>(find_named(tables, "sweep")->data),
                [](const Value::Entry& it) { return it.name == "trials" || it.name == "repeats"; });
  return toml_text(tables);
}

}  // namespace hpsweep

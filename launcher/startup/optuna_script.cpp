#include "launcher/startup/optuna_script.hpp"

#include "core/base/text.hpp"
#include "launcher/store/journal_outline.hpp"
#include "launcher/worker/runners/python.hpp"

namespace hpsweep {

bool awaits_script(const Document& document) {
  return document.find({"trial", "optuna"}) && !document.is_stored();
}

Document without_study(Document document) {
  for (const auto& [table, keys] : Value::Table(document.root())) {
    const bool is_of_study =
        table == "sweep" || table == "search" || table == "scheduler" || table == "stop";
    if (!is_of_study || !as<Value::Table>(keys)) continue;
    for (const auto& [key, value] : *as<Value::Table>(keys)) {
      if (key != "name" && key != "directory" && key != "seed") document.erase(table, key);
    }
  }
  document.put({"sweep", "metric"}, {"value"});
  document.put({"sweep", "mode"}, {"min"});
  document.put({"sweep", "trials"}, {most_trials});
  document.put({"search", "algorithm"}, {"random"});
  return document;
}

std::vector<std::string> complete_from_script(Document& document, const Config& without_study,
                                              const ConfigSource& source) {
  Value::List overridden;
  for (const std::string& assignment : source.overrides)
    overridden.push_back({std::string(trim(assignment.substr(0, assignment.find('='))))});
  const auto earlier =
      source.fresh ? std::nullopt : outline_journal(without_study.directory).config;
  const client::ScriptStudy study = read_script_study(
      without_study, {Value::Table{{"tables", {document.root()}},
                                   {"overridden", {overridden}},
                                   {"earlier", {earlier ? earlier->root() : Value::Table()}}}});
  if (!study.refusal.empty()) document.reject_at(study.refused_key, study.refusal);
  for (const auto& [key, value] : study.settings) document.put(key, value);
  return study.notes;
}

}  // namespace hpsweep

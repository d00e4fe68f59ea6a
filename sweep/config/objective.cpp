#include "sweep/config/objective.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_goals = 16;

// A list of rules bounds one metric on both sides, and a table is a metric's name with a dot in it.
void add_thresholds(const Document& document, const KeyPath& path, const Value& value,
                    std::vector<Threshold>& rules) {
  if (const auto* table = as<Value::Table>(value)) {
    for (const auto& [key, nested] : *table) {
      KeyPath below = path;
      below.push_back(key);
      add_thresholds(document, below, nested, rules);
    }
    return;
  }
  if (const auto* list = as<Value::List>(value); list && path.size() > 2 && path[0] == "sweep") {
    for (const Value& item : *list) add_thresholds(document, path, item, rules);
    return;
  }
  const std::string written = to_plain_text(value);
  const std::string_view text = trim(written);
  const std::string comparison(text.substr(0, text.find_first_not_of("<>=")));
  const auto threshold = parse_number<double>(trim(text.substr(comparison.size())));
  const bool known =
      comparison == "<" || comparison == "<=" || comparison == ">" || comparison == ">=";
  if (path.size() < 3 || !known || !threshold || std::isnan(*threshold)) {
    document.reject_at(
        path,
        fmt::format(
            R"({} is {}; write a rule with <, <=, > or >=, as in {} = {{ val_accuracy = ">= 0.95" }})",
            key_text(path), first_line(to_toml(value), 60), path[1]));
  }
  rules.push_back({join({path.begin() + 2, path.end()}, "."), comparison, *threshold});
}

bool is_list(const Section& section, const std::string& key) {
  return section.find(key) && as<Value::List>(*section.find(key));
}

// A list of one is noted as its item, so that a resume takes either form.
void note_words(Section& section, const std::string& key, const std::vector<std::string>& words) {
  Value::List list;
  for (const std::string& word : words) list.push_back({word});
  section.note(key, list.size() == 1 ? list[0] : Value{list});
}

std::vector<std::string> read_metrics(Section& sweep) {
  if (!is_list(sweep, "metric")) {
    const auto metric = sweep.text("metric");
    return metric ? std::vector{*metric} : std::vector<std::string>{};
  }
  const std::vector<std::string> metrics = sweep.texts("metric");
  if (metrics.size() > most_goals) {
    sweep.reject("metric", "is past the limit of 16 metrics; make some of them constraints");
  }
  for (const std::string& metric : metrics) {
    if (trim(metric).empty()) sweep.reject("metric", "has an empty name; remove it");
    if (std::ranges::count(metrics, metric) > 1)
      sweep.reject("metric", fmt::format("names {} twice; keep one", first_line(metric, 60)));
  }
  note_words(sweep, "metric", metrics);
  return metrics;
}

std::vector<std::string> read_modes(Section& sweep) {
  const std::vector<std::string> known{"min", "max"};
  if (!is_list(sweep, "mode")) {
    const auto mode = sweep.keyword("mode", known);
    return mode ? std::vector{*mode} : std::vector<std::string>{};
  }
  std::vector<std::string> modes = sweep.texts("mode");
  for (std::string& mode : modes) {
    mode = lower_case(trim(mode));
    if (std::ranges::count(known, mode) > 0) continue;
    sweep.reject("mode", fmt::format("cannot have {}; {}", first_line(to_toml({mode}), 60),
                                     suggestion(mode, known)));
  }
  note_words(sweep, "mode", modes);
  return modes;
}

}  // namespace

double Goal::loss(double value) const {
  if (!std::isfinite(value)) return std::numeric_limits<double>::infinity();
  return maximize ? -value : value;
}

double Threshold::excess(double value) const {
  if (value == threshold) return comparison.ends_with('=') ? 0 : std::numeric_limits<double>::min();
  const double scale = std::isnormal(threshold) ? std::abs(threshold) : 1;
  return (comparison.starts_with('<') ? value - threshold : threshold - value) / scale;
}

bool Threshold::met_by(const Metrics& metrics) const {
  const double* value = find_named(metrics, metric);
  return value && excess(*value) <= 0;
}

std::string Threshold::text() const {
  return fmt::format("{} {} {}", metric, comparison, threshold);
}

std::vector<Goal> Objective::goals() const {
  std::vector<Goal> all{{metric, maximize}};
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

std::vector<std::string> Objective::other_metrics() const {
  std::vector<std::string> names;
  names.reserve(others.size() + constraints.size());
  for (const Goal& goal : others) names.push_back(goal.metric);
  for (const Threshold& constraint : constraints) {
    if (std::ranges::count(names, constraint.metric) == 0) names.push_back(constraint.metric);
  }
  return names;
}

Objective read_objective(const Document& document, Section& sweep, bool compares) {
  const std::vector<std::string> metrics = read_metrics(sweep), modes = read_modes(sweep);
  const auto score = sweep.keyword("score", {"last", "best", "mean"}, "last");
  Objective objective{.best_epoch = score == "best",
                      .mean = score == "mean",
                      .constraints = read_thresholds(document, {"sweep", "constraints"}),
                      .window = static_cast<int>(sweep.integer("window", 1, 10'000, 1).value())};
  if (objective.mean && objective.window > 1)
    sweep.reject("window", R"(cannot go with score = "mean", which takes all reports; remove one)");
  if (metrics.empty()) {
    if (!compares && score == "last" && objective.constraints.empty() && objective.window == 1)
      return objective;
    sweep.reject("metric",
                 R"(is missing; name the metric to compare by, as in metric = "val_loss")");
  }
  if (modes.empty() && metrics.size() == 1) {
    sweep.reject("mode",
                 fmt::format(R"(is missing; add mode = "min" or "max", whichever is better for {})",
                             metrics[0]));
  }
  if (modes.size() != metrics.size()) {
    sweep.reject("mode", fmt::format(R"(has {} for {}; list "min" or "max" for each of {})",
                                     count_of(std::ssize(modes), "mode"),
                                     count_of(std::ssize(metrics), "metric"), join(metrics)));
  }
  objective.metric = metrics[0];
  objective.maximize = modes[0] == "max";
  for (std::size_t i = 1; i < metrics.size(); ++i) {
    objective.others.push_back({metrics[i], modes[i] == "max"});
  }

  std::vector<std::string> rules;
  rules.reserve(objective.constraints.size());
  for (const Threshold& constraint : objective.constraints) rules.push_back(constraint.text());
  std::ranges::sort(rules);
  if (!rules.empty()) note_words(sweep, "constraints", rules);
  return objective;
}

std::vector<Threshold> read_thresholds(const Document& document, const KeyPath& path) {
  std::vector<Threshold> rules;
  if (const Value* table = document.find(path)) add_thresholds(document, path, *table, rules);
  return rules;
}

}  // namespace hpsweep

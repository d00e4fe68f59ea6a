#include "sweep/config/params.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/base/text.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_parameters = 1000;
constexpr double largest_exact_integer = 0x1p52;

const std::vector<std::string> range_keywords{"uniform", "loguniform", "int", "logint", "choice"};

// What other tuners call our ranges.
const std::map<std::string, std::string> foreign_keywords{
    {"categorical", "choice"},     {"float", "uniform"}, {"grid", "choice"},
    {"grid_search", "choice"},     {"integer", "int"},   {"log", "loguniform"},
    {"lograndint", "logint"},      {"qrandint", "int"},  {"quniform", "uniform"},
    {"qloguniform", "loguniform"}, {"randint", "int"},   {"range", "uniform"},
    {"values", "choice"}};

bool is_range_keyword(const Value::Entry& entry) {
  return std::ranges::count(range_keywords, entry.name) > 0;
}

class SpaceReader {
 public:
  explicit SpaceReader(const Document& document) : document_(document) {}

  Space read() {
    const Value* params = document_.find({"params"});
    if (params) read_namespace(*as<Value::Table>(*params), {"params"});
    marks_.resize(written_.size());
    std::vector<std::size_t> order(written_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t index) {
      return std::pair(document_.position(paths_[index]), index);
    });
    for (const std::size_t index : order) place(index, {});
    return std::move(ordered_);
  }

 private:
  enum class Mark { unseen, visiting, placed };

  [[noreturn]] void reject(const KeyPath& path, const std::string& message) const {
    document_.reject_at(path, key_text(path) + " " + message);
  }

  void read_namespace(const Value::Table& table, const KeyPath& above) {
    for (const auto& [key, value] : table) {
      KeyPath path = above;
      path.push_back(key);
      const auto* nested = as<Value::Table>(value);
      if (nested && std::ranges::none_of(*nested, is_range_keyword)) {
        refuse_misspelt_range(*nested, path);
        read_namespace(*nested, path);
      } else {
        add(nested ? read_searched(*nested, path) : Parameter{.domain = value}, path);
      }
    }
  }

  void add(Parameter parameter, const KeyPath& path) {
    parameter.name = join({path.begin() + 1, path.end()}, ".");
    if (written_.size() == most_parameters) {
      reject(path, "is past the limit of 1,000 parameters; put constants together in a list");
    }
    if (parameter.name.empty() || first_line(parameter.name, 200) != parameter.name) {
      reject(path, "is no usable name; use up to 200 printable characters");
    }
    if (!index_.emplace(parameter.name, written_.size()).second) {
      reject(path, "is given twice; keep one");
    }
    written_.push_back(std::move(parameter));
    paths_.push_back(path);
  }

  // Such a table would pass for a namespace of constants, and nothing would be searched.
  void refuse_misspelt_range(const Value::Table& table, const KeyPath& path) const {
    const auto modifiers = std::ranges::count_if(table, [](const Value::Entry& entry) {
      return entry.name == "step" || entry.name == "when";
    });
    for (const auto& [key, value] : table) {
      if (!document_.is_inline(path) || std::ssize(table) != modifiers + 1) break;
      if (!as<Value::List>(value)) continue;
      const std::string word = lower_case(key);
      auto meant = nearest_word(word, {"uniform", "loguniform", "logint", "choice"});
      if (foreign_keywords.contains(word)) meant = foreign_keywords.at(word);
      if (std::ranges::count(range_keywords, word) > 0) meant = word;
      if (meant)
        reject(path, fmt::format("has the unknown range {}; did you mean {}?", key, *meant));
    }
    const Value* when = find_named(table, "when");
    if (table.empty() || (when && as<Value::Table>(*when))) {
      reject(path, "has no range; give it one of " + join(range_keywords));
    }
  }

  [[nodiscard]] Parameter read_searched(const Value::Table& table, const KeyPath& path) const {
    const auto& [kind, bounds] = *std::ranges::find_if(table, is_range_keyword);
    std::vector<std::string> keys{kind, "when"};
    if (kind != "choice") keys.emplace_back("step");
    for (const Value::Entry& entry : table) {
      if (std::ranges::count(keys, entry.name) > 0) continue;
      if (is_range_keyword(entry)) {
        reject(path, fmt::format("has both {} and {}; keep one", kind, entry.name));
      }
      reject(path,
             fmt::format("has the unknown key {}; {}", entry.name, suggestion(entry.name, keys)));
    }
    Parameter parameter;
    if (kind == "choice") {
      const auto* options = as<Value::List>(bounds);
      if (!options || options->empty()) {
        reject(path, "has an empty choice; list its values, as in choice = [32, 64]");
      }
      parameter.domain = Choice{*options};
    } else {
      parameter.domain = read_range(kind, bounds, find_named(table, "step"), path);
    }
    if (const Value* when = find_named(table, "when")) {
      const auto* conditions = as<Value::Table>(*when);
      if (!conditions) reject(path, R"(has a malformed when; write when = { optimizer = "sgd" })");
      read_conditions(*conditions, "", parameter.when);
    }
    return parameter;
  }

  [[nodiscard]] Range read_range(const std::string& kind, const Value& bounds, const Value* step,
                                 const KeyPath& path) const {
    Range range{.integer = kind.ends_with("int"), .log = kind.starts_with("log")};
    const auto number = [&](const Value& value) {
      const auto given = as_number(value);
      if (!given || !std::isfinite(*given)) {
        reject(path, fmt::format("has {} in its range; use finite numbers, without quotes",
                                 first_line(to_toml(value), 60)));
      }
      if (range.integer && (!as_integer(value) || std::abs(*given) > largest_exact_integer)) {
        reject(path, fmt::format("has {} in an integer range; use whole numbers up to 2^52, or {}",
                                 to_toml(value), range.log ? "loguniform" : "uniform"));
      }
      return *given;
    };
    const auto* ends = as<Value::List>(bounds);
    if (!ends || ends->size() != 2) {
      reject(path, fmt::format("needs two ends; write {} = [low, high], or list values in a choice",
                               kind));
    }
    range.low = number(ends->front());
    range.high = number(ends->back());
    range.step = step ? number(*step) : range.integer ? 1 : 0;
    if (range.low > range.high) {
      reject(path, fmt::format("has a reversed range; write {} = [{}, {}]", kind,
                               to_toml(ends->back()), to_toml(ends->front())));
    }
    if (range.log && range.low <= 0) {
      reject(path, fmt::format("has {} from {}, which has no logarithm; start above 0, or use {}",
                               kind, to_toml(ends->front()), kind.substr(3)));
    }
    const double width = range.high - range.low;
    if (step && (range.step <= 0 || (width > 0 && range.step > width * (1 + 1e-9)) ||
                 width / range.step > 2 * largest_exact_integer)) {
      reject(path,
             fmt::format("has step = {}, which does not fit its range; use one above 0 and up "
                         "to {:g}, or none",
                         to_toml(*step), width));
    }
    return range;
  }

  static void read_conditions(const Value::Table& table, const std::string& prefix,
                              std::vector<Condition>& conditions) {
    for (const auto& [key, value] : table) {
      if (const auto* nested = as<Value::Table>(value)) {
        read_conditions(*nested, prefix + key + ".", conditions);
      } else {
        const auto* list = as<Value::List>(value);
        conditions.push_back({prefix + key, list ? *list : Value::List{value}});
      }
    }
  }

  void check(const Condition& condition, const KeyPath& path) const {
    if (!index_.contains(condition.parent)) {
      std::vector<std::string> names;
      for (const Parameter& parameter : written_) names.push_back(parameter.name);
      reject(path, fmt::format("has a when on {}, which is no parameter; {}", condition.parent,
                               suggestion(condition.parent, names)));
    }
    const Parameter& parent = written_[index_.at(condition.parent)];
    // Pinning the parent to a constant is how one branch is tried alone, so any value passes.
    if (!parent.searched()) return;
    if (!parent.size()) {
      reject(path,
             fmt::format("has a when on {0}, which is continuous; give {0} a step or a choice",
                         parent.name));
    }
    if (condition.values.empty()) reject(path, "has a when with no values; list some");
    for (const Value& value : condition.values) {
      if (parent.can_take(value)) continue;
      reject(path, fmt::format("has a when on {0} = {1}, which {0} never is; use a value of {2}",
                               parent.name, to_toml(value),
                               first_line(to_toml(declaration(parent)), 100)));
    }
  }

  // Appends the parameter after those that it depends on.
  void place(std::size_t index, std::vector<std::string> chain) {
    if (marks_[index] == Mark::placed) return;
    chain.push_back(written_[index].name);
    if (marks_[index] == Mark::visiting) {
      reject(paths_[index],
             fmt::format("is in a cycle of when ({}); remove one of them", join(chain, " -> ")));
    }
    marks_[index] = Mark::visiting;
    for (const Condition& condition : written_[index].when) {
      if (index_.contains(condition.parent)) place(index_.at(condition.parent), chain);
      check(condition, paths_[index]);
    }
    marks_[index] = Mark::placed;
    ordered_.push_back(written_[index]);
  }

  const Document& document_;
  Space written_, ordered_;
  std::vector<KeyPath> paths_;
  std::vector<Mark> marks_;
  std::map<std::string, std::size_t> index_;
};

}  // namespace

Space read_space(const Document& document) { return SpaceReader(document).read(); }

KeyPath path_of_parameter(const std::string& name) {
  KeyPath path{"params"};
  for (const std::string_view part : split(name, '.')) path.emplace_back(part);
  return path;
}

Value declaration(const Parameter& parameter) {
  if (!parameter.searched()) return std::get<Value>(parameter.domain);
  Value::Table table;
  if (const auto* range = std::get_if<Range>(&parameter.domain)) {
    const auto number = [&](double given) {
      return range->integer ? Value{static_cast<std::int64_t>(given)} : Value{given};
    };
    table.push_back({std::string(range->log ? "log" : "") + (range->integer ? "int" : "uniform"),
                     {Value::List{number(range->low), number(range->high)}}});
    if (range->step != (range->integer ? 1 : 0)) table.push_back({"step", number(range->step)});
  } else {
    table.push_back({"choice", {std::get<Choice>(parameter.domain).options}});
  }
  Value::Table when;
  for (const auto& [parent, values] : parameter.when) {
    const bool plain =
        values.size() == 1 && !as<Value::List>(values[0]) && !as<Value::Table>(values[0]);
    when.push_back({parent, plain ? values[0] : Value{values}});
  }
  if (!when.empty()) table.push_back({"when", {when}});
  return {table};
}

}  // namespace hpsweep

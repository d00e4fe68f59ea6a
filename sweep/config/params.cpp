#include "sweep/config/params.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/base/text.hpp"
#include "sweep/config/foreign_ranges.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_parameters = 1000;
constexpr double largest_exact_integer = 0x1p52;

const std::vector<std::string> range_keywords{"uniform", "loguniform", "int",       "logint",
                                              "choice",  "normal",     "lognormal", "expr"};

bool is_range_keyword(const Value::Entry& entry) {
  return std::ranges::count(range_keywords, entry.name) > 0;
}

bool is_modifier(const Value::Entry& entry) {
  return entry.name == "step" || entry.name == "when" || entry.name == "guess";
}

// Whether the table declares one parameter. If not, it is a namespace, in which `normal` and `expr`
// may be names of constants.
bool declares_parameter(const Value::Table& table) {
  const bool only_keywords = std::ranges::all_of(table, [](const Value::Entry& entry) {
    return is_range_keyword(entry) || is_modifier(entry);
  });
  return std::ranges::any_of(table, [&](const Value::Entry& entry) {
    if (entry.name == "expr") return only_keywords && as<std::string>(entry.value) != nullptr;
    if (entry.name.ends_with("normal") && !(only_keywords && as<Value::List>(entry.value)))
      return false;
    return is_range_keyword(entry);
  });
}

Expression::Operand operand_of(const Parameter& parameter) {
  using enum Expression::Kind;
  if (const auto* range = std::get_if<Range>(&parameter.domain))
    return {range->integer ? whole : real};
  if (const auto* formula = std::get_if<Expression>(&parameter.domain)) return {formula->kind()};
  const auto* choice = std::get_if<Choice>(&parameter.domain);
  Expression::Operand operand{flag, choice ? choice->options : Value::List{}};
  for (const Value& value : choice ? choice->options : Value::List{parameter.at(0)}) {
    if (!is_none(value)) operand.kind = std::max(operand.kind, kind_of_value(value));
  }
  return operand;
}

std::vector<std::string> names_of(const std::vector<Parameter>& parameters) {
  std::vector<std::string> names;
  names.reserve(parameters.size());
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  return names;
}

// Tries both ends of every range, and random points between them.
void refuse_undefined_values(const Document& document, const Space& space) {
  Random random(0);
  for (int attempt = 0; attempt < 200 && !space.derived.empty(); ++attempt) {
    Params params;
    for (const Parameter& parameter : space) {
      const double unit = attempt < 2 ? attempt : random.uniform();
      if (parameter.active(params)) params.push_back({parameter.name, parameter.from_unit(unit)});
    }
    params = space.with_derived(std::move(params));
    const Parameter* undefined = space.undefined_in(params);
    if (!undefined || space.unmet_requirement(params)) continue;
    const std::string value = to_toml(*find_named(params, undefined->name));
    const auto inputs = std::get<Expression>(undefined->domain).inputs();
    std::erase_if(params,
                  [&](const auto& entry) { return std::ranges::count(inputs, entry.name) == 0; });
    document.reject_at(path_of_parameter(undefined->name),
                       fmt::format("params.{} is {} at {}; change the formula or the ranges, or "
                                   "rule that out with search.require",
                                   undefined->name, value, first_line(to_toml({params}), 200)));
  }
}

class SpaceReader {
 public:
  SpaceReader(const Document& document, std::vector<std::string>& warnings)
      : document_(document), warnings_(warnings) {}

  Space read() {
    const Value* params = document_.find({"params"});
    if (params) read_namespace(*as<Value::Table>(*params), {"params"});
    marks_.resize(written_.size());
    names_ = names_of(written_);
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
      if (!nested || is_none(value)) {
        warn_of_foreign_range(value, path);
        add({.domain = value}, path);
      } else if (declares_parameter(*nested)) {
        add(read_declared(*nested, path), path);
      } else {
        refuse_misspelt_range(*nested, path);
        warn_of_foreign_range(value, path);
        read_namespace(*nested, path);
      }
    }
  }

  void warn_of_foreign_range(const Value& value, const KeyPath& path) {
    const std::string place = document_.place(path),
                      name = join({path.begin() + 1, path.end()}, ".");
    const auto* table = as<Value::Table>(value);
    const auto* text = as<std::string>(value);
    std::optional<std::string> meant = range_meant(value);
    // Hydra's way to sweep. In a file, "128,64" is more likely a command's argument.
    if (!meant && text && place.starts_with("--set") && text->find(',') != text->npos &&
        text->find_first_not_of("0123456789.,e-+ ") == text->npos) {
      meant = fmt::format("{{ choice = [{}] }}", *text);
    }
    if (!meant) return;
    const std::string constant =
        table ? fmt::format("constants, quote their whole names, as in {} = {}",
                            toml_key(name + "." + table->front().name),
                            first_line(to_toml(table->front().value), 60))
              : fmt::format("text, write {{ choice = [{}] }}", first_line(to_toml(value), 100));
    warnings_.push_back(
        fmt::format("{}: {} looks like another tuner's range, but is not searched; write {} = {}. "
                    "If you mean {}",
                    place, key_text(path), toml_key(name), *meant, constant));
  }

  void add(Parameter parameter, const KeyPath& path) {
    parameter.name = join({path.begin() + 1, path.end()}, ".");
    if (written_.size() == most_parameters) {
      reject(path, "is past the limit of 1,000 parameters; put constants together in a list");
    }
    if (parameter.name.empty() || first_line(parameter.name, 200) != parameter.name) {
      reject(path, "is not a usable name; use up to 200 printable characters");
    }
    if (!index_.emplace(parameter.name, written_.size()).second) {
      reject(path, "is given twice; keep one");
    }
    written_.push_back(std::move(parameter));
    paths_.push_back(path);
  }

  // Such a table would pass for a namespace of constants, and nothing would be searched.
  void refuse_misspelt_range(const Value::Table& table, const KeyPath& path) const {
    const auto modifiers = std::ranges::count_if(table, is_modifier);
    for (const auto& [key, value] : table) {
      if (!document_.is_inline(path) || std::ssize(table) != modifiers + 1) break;
      if (!as<Value::List>(value)) continue;
      if (const auto meant = range_keyword_meant(key))
        reject(path, fmt::format("has the unknown range {}; did you mean {}?", key, *meant));
    }
    const Value* when = find_named(table, "when");
    if (table.empty() || (when && as<Value::Table>(*when))) {
      reject(path, "has no range; give it one of " + join(range_keywords));
    }
  }

  [[nodiscard]] Parameter read_declared(const Value::Table& table, const KeyPath& path) const {
    const auto& [kind, bounds] = *std::ranges::find_if(table, is_range_keyword);
    std::vector<std::string> keys{kind, "when"};
    if (kind != "expr") keys.emplace_back("guess");
    if (kind.ends_with("uniform") || kind.ends_with("int")) keys.emplace_back("step");
    for (const Value::Entry& entry : table) {
      if (std::ranges::count(keys, entry.name) > 0) continue;
      if (is_range_keyword(entry)) {
        reject(path, fmt::format("has both {} and {}; keep one", kind, entry.name));
      }
      if (is_modifier(entry)) {
        reject(path, fmt::format("has a {}, which {} does not take; remove it", entry.name, kind));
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
    } else if (kind.ends_with("normal")) {
      parameter.domain = read_normal(kind, bounds, path);
    } else if (kind != "expr") {
      parameter.domain = read_range(kind, bounds, find_named(table, "step"), path);
    }
    if (const Value* guess = find_named(table, "guess")) {
      parameter.guess = parameter.own_form(*guess);
      if (!parameter.guess) {
        reject(path,
               fmt::format("has guess = {}, which is not a value of {}; change one of the two",
                           first_line(to_toml(*guess), 60),
                           first_line(to_toml(declaration(parameter)), 100)));
      }
    }
    if (const Value* when = find_named(table, "when")) {
      const auto* conditions = as<Value::Table>(*when);
      if (!conditions)
        reject(path, R"(has a malformed `when`; write when = { optimizer = "sgd" })");
      read_conditions(*conditions, "", parameter.when);
    }
    return parameter;
  }

  [[nodiscard]] Range read_normal(const std::string& kind, const Value& given,
                                  const KeyPath& path) const {
    const bool log = kind == "lognormal";
    const auto* pair = as<Value::List>(given);
    const auto number = [&](std::size_t i) {
      return pair && pair->size() == 2 ? as_number((*pair)[i]).value_or(NAN) : NAN;
    };
    const Range range = Range::around({number(0), number(1)}, log);
    if (!(range.low < range.high) || !std::isfinite(range.high - range.low) ||
        (log && range.low == 0)) {
      reject(path, fmt::format(
                       "has {0} = {1}; write {0} = [mean, deviation]{2}, with a deviation above 0",
                       kind, first_line(to_toml(given), 60),
                       log ? " of the natural logarithm, such as [-7, 1]" : ""));
    }
    return range;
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
      if (const auto* nested = as<Value::Table>(value); nested && !is_none(value)) {
        read_conditions(*nested, prefix + key + ".", conditions);
      } else {
        const auto* list = as<Value::List>(value);
        conditions.push_back({prefix + key, list ? *list : Value::List{value}});
      }
    }
  }

  void check(const Condition& condition, const KeyPath& path) const {
    if (!index_.contains(condition.parent)) {
      reject(path, fmt::format("has a `when` on {}, which is not a parameter; {}", condition.parent,
                               suggestion(condition.parent, names_)));
    }
    const Parameter& parent = written_[index_.at(condition.parent)];
    if (std::holds_alternative<Expression>(parent.domain)) {
      reject(path,
             fmt::format(
                 "has a `when` on {}, which is derived; name a parameter that it is derived from",
                 parent.name));
    }
    // Pinning the parent to a constant is how one branch is tried alone, so any value passes.
    if (!parent.searched()) return;
    if (!parent.size()) {
      reject(path,
             fmt::format("has a `when` on {0}, which is continuous; give {0} a step or a choice",
                         parent.name));
    }
    if (condition.values.empty()) reject(path, "has a `when` with no values; list some");
    for (const Value& value : condition.values) {
      if (parent.can_take(value)) continue;
      reject(
          path,
          fmt::format("has a `when` on {0} = {1}, but {0} never has that value; use a value of {2}",
                      parent.name, to_toml(value), first_line(to_toml(declaration(parent)), 100)));
    }
  }

  [[nodiscard]] const std::string* formula_text(std::size_t index) const {
    KeyPath path = paths_[index];
    path.emplace_back("expr");
    const Value* text = document_.find(path);
    return text ? as<std::string>(*text) : nullptr;
  }

  // Also places the derived parameters that the formula names, since their kinds decide its own.
  Expression read_formula(const std::string& text, const KeyPath& path,
                          const std::vector<std::string>& chain) {
    const auto describe = [&](const std::string& name) {
      if (formula_text(index_.at(name))) place(index_.at(name), chain);
      return operand_of(written_[index_.at(name)]);
    };
    try {
      return {text, names_, describe};
    } catch (const Expression::Mistake& mistake) {
      reject(path,
             fmt::format("is {}, which {}", first_line(to_toml({text}), 100), mistake.what()));
    }
  }

  // Appends the parameter after those that it depends on.
  void place(std::size_t index, std::vector<std::string> chain) {
    if (marks_[index] == Mark::placed) return;
    chain.push_back(written_[index].name);
    if (marks_[index] == Mark::visiting) {
      reject(paths_[index],
             fmt::format("is in a cycle of {} ({}); remove one of them",
                         formula_text(index) ? "expr" : "when", join(chain, " -> ")));
    }
    marks_[index] = Mark::visiting;
    for (const Condition& condition : written_[index].when) {
      if (index_.contains(condition.parent)) place(index_.at(condition.parent), chain);
      check(condition, paths_[index]);
    }
    const std::string* text = formula_text(index);
    if (text) written_[index].domain = read_formula(*text, paths_[index], chain);
    marks_[index] = Mark::placed;
    (text ? ordered_.derived : ordered_.parameters).push_back(written_[index]);
  }

  const Document& document_;
  std::vector<std::string>& warnings_;
  std::vector<Parameter> written_;
  std::vector<std::string> names_;
  Space ordered_;
  std::vector<KeyPath> paths_;
  std::vector<Mark> marks_;
  std::map<std::string, std::size_t> index_;
};

}  // namespace

Space read_space(const Document& document, std::vector<std::string>& warnings) {
  return SpaceReader(document, warnings).read();
}

void read_requirements(const Document& document, Section& search, Space& space) {
  const std::vector<Parameter> all = space.all();
  const auto describe = [&](const std::string& name) {
    return operand_of(*std::ranges::find(all, name, &Parameter::name));
  };
  for (const std::string& text : search.texts("require")) {
    try {
      if (space.requirements.emplace_back(text, names_of(all), describe).kind() !=
          Expression::Kind::flag)
        throw Expression::Mistake(
            "is not a condition; compare it with something, as in a % b == 0");
    } catch (const Expression::Mistake& mistake) {
      document.reject_at({"search", "require", text},
                         fmt::format("search.require has {}, which {}",
                                     first_line(to_toml({text}), 100), mistake.what()));
    }
  }
  refuse_undefined_values(document, space);
}

KeyPath path_of_parameter(const std::string& name) {
  KeyPath path{"params"};
  for (const std::string_view part : split(name, '.')) path.emplace_back(part);
  return path;
}

Value declaration(const Parameter& parameter) {
  if (const auto* constant = std::get_if<Value>(&parameter.domain)) return *constant;
  Value::Table table;
  const auto* range = std::get_if<Range>(&parameter.domain);
  if (const auto* formula = std::get_if<Expression>(&parameter.domain)) {
    table.push_back({"expr", {formula->text()}});
  } else if (range && range->normal) {
    table.push_back({range->log ? "lognormal" : "normal",
                     {Value::List{{range->normal->mean}, {range->normal->deviation}}}});
  } else if (range) {
    const auto number = [&](double given) {
      return range->integer ? Value{static_cast<std::int64_t>(given)} : Value{given};
    };
    table.push_back({std::string(range->log ? "log" : "") + (range->integer ? "int" : "uniform"),
                     {Value::List{number(range->low), number(range->high)}}});
    if (range->step != (range->integer ? 1 : 0)) table.push_back({"step", number(range->step)});
  } else {
    table.push_back({"choice", {std::get<Choice>(parameter.domain).options}});
  }
  if (parameter.guess) table.push_back({"guess", *parameter.guess});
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

#include "sweep/config/params.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "core/base/text.hpp"
#include "sweep/config/foreign_range.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_parameters = 1000;

class SpaceReader {
 public:
  explicit SpaceReader(const Document& document) : document_(document) {}

  Space read() {
    const Value* params = document_.find({"params"});
    if (params) read_namespace(*as<Value::Table>(*params), {"params"});
    marks_.resize(written_.size());
    names_ = parameter_names(written_);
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
    reject_parameter(document_, path, message);
  }

  void read_namespace(const Value::Table& table, const KeyPath& above) {
    for (const auto& [key, value] : table) {
      KeyPath path = above;
      path.push_back(key);
      const auto* nested = as<Value::Table>(value);
      if (!nested || is_none(value)) {
        refuse_foreign_range(document_, path);
        add({.domain = value}, path);
      } else if (declares_parameter(*nested)) {
        add(read_declaration(document_, path), path);
      } else {
        refuse_foreign_range(document_, path);
        const Value* when = find_named(*nested, "when");
        if (nested->empty() || (when && as<Value::Table>(*when)))
          reject(path,
                 "has no range; give it one, such as loguniform = [1e-4, 0.1] or choice = [32]");
        read_namespace(*nested, path);
      }
    }
  }

  void add(Parameter parameter, const KeyPath& path) {
    parameter.name = parameter_name(path);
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
  std::vector<Parameter> written_;
  std::vector<std::string> names_;
  Space ordered_;
  std::vector<KeyPath> paths_;
  std::vector<Mark> marks_;
  std::map<std::string, std::size_t> index_;
};

}  // namespace

Space read_space(const Document& document) { return SpaceReader(document).read(); }

}  // namespace hpsweep

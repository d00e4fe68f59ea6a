#include "sweep/config/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

constexpr double most_epochs = 1e9, most_progress = 1e30;

Expression read_limit_formula(const Section& sweep, const Value::Table& table, const Space& space) {
  const Value* text = table.size() == 1 ? find_named(table, "expr") : nullptr;
  if (!text || !as<std::string>(*text))
    sweep.reject_value("max_progress", R"(a number, or a formula like { expr = "20 * width" })");
  try {
    Expression formula = formula_over(space, *as<std::string>(*text));
    if (formula.kind() == Expression::Kind::flag || formula.kind() == Expression::Kind::text)
      throw Expression::Mistake("gives no number; write an amount of training");
    return formula;
  } catch (const Expression::Mistake& mistake) {
    sweep.reject("max_progress",
                 fmt::format("is {}, which {}", first_line(to_toml(*text), 100), mistake.what()));
  }
}

double least_limit_of(const Section& sweep, const Progress& progress, const Space& space) {
  const double most = progress.kind == Progress::Kind::epochs ? most_epochs : most_progress;
  double least = most;
  for (Params& params : probes_of(space)) {
    if (!space.allows(params)) continue;
    const auto limit = progress.limit(params);
    if (limit > 0 && limit <= most) {
      least = std::min(least, *limit);
      continue;
    }
    keep_inputs(params, std::get<Expression>(progress.max));
    sweep.reject("max_progress",
                 fmt::format("{} at {}; make it a number above 0 and up to {:g} in every trial",
                             limit ? "is " + number_text(*limit) : "has no value",
                             first_line(to_toml({params}), 200), most));
  }
  return least;
}

}  // namespace

std::optional<double> Progress::limit(const Params& params) const {
  if (const auto* number = std::get_if<double>(&max)) return *number;
  const auto* formula = std::get_if<Expression>(&max);
  const auto value = formula ? formula->evaluate(params) : std::nullopt;
  return value ? as_number(*value) : std::nullopt;
}

std::string Progress::text(double amount) const {
  if (kind == Kind::seconds) return duration_text(amount);
  if (amount == 1 && kind == Kind::epochs) return "1 epoch";
  const auto whole = as_integer({amount});
  return fmt::format("{} {}", whole ? grouped(*whole) : fmt::format("{:.4g}", amount), name);
}

std::optional<double> Progress::read_amount(Section& section, const std::string& key) const {
  if (kind == Kind::epochs) return section.integer(key, 1, std::numeric_limits<int>::max());
  const auto amount = kind == Kind::seconds ? section.duration(key) : section.number(key);
  if (amount && !(*amount > 0 && *amount <= most_progress))
    section.reject_value(key, fmt::format("an amount of {} above 0", name));
  return amount;
}

Progress read_progress(Section& sweep, const Space& space) {
  Progress progress;
  const std::string name(sweep.find("progress") ? trim(*sweep.text("progress")) : "epochs");
  if (lower_case(name) == "seconds") {
    progress = {Progress::Kind::seconds, "seconds"};
  } else if (lower_case(name) != "epochs") {
    progress = {Progress::Kind::metric, name};
  }
  const Value* limit = sweep.find("max_progress");
  if (!limit) return progress;
  if (const auto* table = as<Value::Table>(*limit)) {
    progress.max = read_limit_formula(sweep, *table, space);
    progress.least_limit = least_limit_of(sweep, progress, space);
    sweep.note("max_progress", *limit);
  } else {
    progress.least_limit = progress.read_amount(sweep, "max_progress");
    progress.max = *progress.least_limit;
  }
  return progress;
}

}  // namespace hpsweep

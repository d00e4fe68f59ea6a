#include "sweep/config/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "sweep/config/formula_key.hpp"

namespace hpsweep {
namespace {

constexpr double most_epochs = 1e9, most_progress = 1e30;

}  // namespace

std::optional<double> Progress::limit(const Params& params) const {
  if (const auto* number = std::get_if<double>(&max)) return *number;
  const auto* formula = std::get_if<Expression>(&max);
  return formula ? number_for(*formula, params) : std::nullopt;
}

double least_limit_in(const Space& space, const Progress& progress, const Section& sweep) {
  const auto* formula = std::get_if<Expression>(&progress.max);
  if (!formula) return std::get<double>(progress.max);
  const double most = progress.kind == Progress::Kind::epochs ? most_epochs : most_progress;
  const auto is_valid = [&](double limit) { return limit > 0 && limit <= most; };
  return *values_of(sweep, "max_progress", *formula, space, is_valid,
                    fmt::format("a number above 0 and up to {:g}", most))
              .begin();
}

std::string Progress::text(double amount) const {
  if (kind == Kind::seconds) return duration_text(amount);
  if (amount == 1 && kind == Kind::epochs) return "1 epoch";
  const auto whole = as_integer({amount});
  if (whole && name == "step") return count_of(*whole, "step");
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
  if (!sweep.find("max_progress")) return progress;
  if (auto formula = read_formula(sweep, "max_progress", space, "20 * width")) {
    progress.max = std::move(*formula);
  } else {
    progress.max = *progress.read_amount(sweep, "max_progress");
  }
  progress.least_limit = least_limit_in(space, progress, sweep);
  return progress;
}

}  // namespace hpsweep

#pragma once

#include <optional>
#include <string>
#include <variant>

#include "sweep/config/expression.hpp"
#include "sweep/config/section.hpp"
#include "sweep/config/space.hpp"

namespace hpsweep {

// How a sweep measures the amount of training, at equal amounts of which trials are compared.
struct Progress {
  enum class Kind {
    epochs,
    metric,  // A reported number.
    seconds  // Of the trial's own training.
  };

  Kind kind = Kind::epochs;
  std::string name = "epochs";
  std::variant<std::monostate, double, Expression> max;  // sweep.max_progress.
  std::optional<double> least_limit;                     // In the space.

  [[nodiscard]] bool has_limit() const { return !std::holds_alternative<std::monostate>(max); }
  // Nothing also if the formula needs a parameter that the trial lacks.
  [[nodiscard]] std::optional<double> limit(const Params& params) const;
  // "3 epochs", "2,000 tokens" or "1h30m".
  [[nodiscard]] std::string text(double amount) const;
  // Reads a key whose unit is that of the progress.
  std::optional<double> read_amount(Section& section, const std::string& key) const;
};

// The progress must have a limit. `sweep` is for the message about a formula that is not valid.
double least_limit_in(const Space& space, const Progress& progress, const Section& sweep);

// Reads sweep.progress and max_progress. The space has its requirements.
Progress read_progress(Section& sweep, const Space& space);

}  // namespace hpsweep

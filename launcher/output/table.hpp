#pragma once

#include <variant>

#include "sweep/history.hpp"

namespace hpsweep {

struct Column {
  using Integers = std::vector<std::int64_t>;
  using Numbers = std::vector<std::optional<double>>;
  using Texts = std::vector<std::string>;
  using Values = std::vector<const Value*>;  // Into the History; null where a trial has none.

  std::string name;
  std::variant<Integers, Numbers, Texts, Values> cells;
};
using Table = std::vector<Column>;

Table trials_table(const Config& config, const History& history);
Table metrics_table(const Config& config, const History& history);
Table summary_table(const Config& config, const History& history);

}  // namespace hpsweep

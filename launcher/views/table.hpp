#pragma once

#include <bit>
#include <cmath>
#include <variant>

#include "sweep/history/history.hpp"

namespace hpsweep {

// As std::optional<double>, in half the room: a missing number is a NaN with a payload of its own.
class OptionalNumber {
 public:
  OptionalNumber(std::optional<double> number = {})
      : bits_(number ? std::bit_cast<std::uint64_t>(std::isnan(*number) ? NAN : *number)
                     : missing) {}
  OptionalNumber(double number) : OptionalNumber(std::optional(number)) {}
  explicit operator bool() const { return bits_ != missing; }
  double operator*() const { return std::bit_cast<double>(bits_); }

 private:
  static constexpr std::uint64_t missing = 0x7ff8'0000'0000'0001;
  std::uint64_t bits_;
};

struct Column {
  using Integers = std::vector<std::int64_t>;
  using Numbers = std::vector<OptionalNumber>;
  using Texts = std::vector<std::string>;
  using Values = std::vector<const Value*>;  // Into the History; null where a trial has none.

  std::string name;
  std::variant<Integers, Numbers, Texts, Values> cells;
};
using Table = std::vector<Column>;

// Those rows of the table, in that order.
Table rows_of(const Table& table, const std::vector<TrialId>& rows);

Table trials_table(const Config& config, const History& history);
Table metrics_table(const Config& config, const History& history);
Table summary_table(const Config& config, const History& history);

// The metrics that are too rare for a column of metrics_table(), and a row for each of their
// values.
std::size_t count_rare_metrics(const History& history);
Table rare_metrics_table(const History& history);

}  // namespace hpsweep

#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace hpsweep {

// A value from the config file.
struct Value {
  struct Entry;
  using List = std::vector<Value>;
  using Table = std::vector<Entry>;  // In the order written.

  std::variant<bool, std::int64_t, double, std::string, List, Table> data;
};

struct Value::Entry {
  std::string name;
  Value value;
};

// A trial's active parameters. A name in a namespace reads "model.depth".
using Params = Value::Table;

using Metrics = std::vector<std::pair<std::string, double>>;

}  // namespace hpsweep

#pragma once

#include <algorithm>

#include "sweep/config/section.hpp"

namespace hpsweep {

// Finds the row of `table` that the section's `algorithm` names, and refuses keys that are not
// among that row's `options` or the `common` ones.
template <class Row>
Row choose_algorithm(Section& section, const std::vector<Row>& table, std::string_view fallback,
                     std::vector<std::string> common = {}) {
  std::vector<std::string> names, all_keys = std::move(common);
  all_keys.insert(all_keys.begin(), "algorithm");
  for (const Row& row : table) {
    names.push_back(row.traits.name);
    for (const std::string& option : row.options) {
      if (std::ranges::count(all_keys, option) == 0) all_keys.push_back(option);
    }
  }
  const std::string name = section.keyword("algorithm", names, std::string(fallback)).value();
  section.allow(all_keys);
  const Row& chosen =
      *std::ranges::find(table, name, [](const Row& row) { return row.traits.name; });
  for (const Row& row : table) {
    for (const std::string& option : row.options) {
      if (!section.find(option) || std::ranges::count(chosen.options, option) > 0) continue;
      section.reject(option, "is not an option of " + name + "; remove it, or set algorithm = \"" +
                                 row.traits.name + "\"");
    }
  }
  // Spelt out, so that a later release with another default still resumes this sweep.
  section.store("algorithm", {name});
  return chosen;
}

}  // namespace hpsweep

#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "core/base/value.hpp"

namespace hpsweep {

using KeyPath = std::vector<std::string>;

// The dotted key as TOML writes it.
std::string key_text(const KeyPath& path);

// A TOML file with its keys in the order written, which knows where each came from.
class Document {
 public:
  static constexpr std::size_t most_bytes = 4 << 20;

  Document(std::string_view bytes, std::string file_name);

  // Applies a `--set KEY=VALUE`.
  void override_with(const std::string& assignment);
  void put(const KeyPath& path, Value value);

  [[nodiscard]] const Value::Table& root() const { return root_; }
  [[nodiscard]] const Value* find(const KeyPath& path) const;
  // Whether the table was written in braces.
  [[nodiscard]] bool is_inline(const KeyPath& path) const;
  // Rises through the file, also where TOML gathers a table's keys. Keys that --set adds are last.
  [[nodiscard]] std::uint64_t position(const KeyPath& path) const;
  // The file and line (or the --set) of the key, or of the nearest table above it.
  [[nodiscard]] std::string place(KeyPath path) const;
  // Exits 2, with that place.
  [[noreturn]] void reject_at(const KeyPath& path, const std::string& message) const;

  struct Origin {
    std::string place;
    bool is_inline = false;
    std::uint64_t position = std::numeric_limits<std::uint64_t>::max();
  };

 private:
  std::string file_name_;
  Value::Table root_;
  std::map<KeyPath, Origin> origins_;
};

}  // namespace hpsweep

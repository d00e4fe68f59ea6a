#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "core/base/value.hpp"
#include "sweep/config/reader.hpp"

namespace hpsweep {

using KeyPath = std::vector<std::string>;

// The dotted key as TOML writes it.
std::string key_text(const KeyPath& path);

// A TOML file with its keys in the order written, which knows where each came from.
class Document {
 public:
  static constexpr std::size_t most_bytes = 4 << 20;

  // The reader is borrowed.
  Document(std::string_view bytes, std::string file_name, const Reader& reader = empty_reader);

  // hpsweep has written the text, so its values are meant as they stand.
  void mark_as_stored() { is_stored_ = true; }

  [[nodiscard]] bool is_stored() const { return is_stored_; }

  // Applies a `--set KEY=VALUE`.
  void override_with(const std::string& assignment);
  void put(const KeyPath& path, Value value);
  void erase(const std::string& table, const std::string& key);

  [[nodiscard]] const Reader& reader() const { return *reader_; }
  [[nodiscard]] const Value::Table& root() const { return root_; }
  [[nodiscard]] const Value* find(const KeyPath& path) const;
  // Whether the table was written in braces.
  [[nodiscard]] bool is_inline(const KeyPath& path) const;
  // Whether the value is from a stored text, and not from the user's file or a --set.
  [[nodiscard]] bool is_stored(const KeyPath& path) const;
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
    bool from_file = false;
  };

 private:
  std::string file_name_;
  const Reader* reader_;
  bool is_stored_ = false;
  Value::Table root_;
  std::map<KeyPath, Origin> origins_;
};

}  // namespace hpsweep

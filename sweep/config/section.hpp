#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sweep/config/document.hpp"

namespace hpsweep {

// Typed access to one table of the config. Each getter refuses a value of the wrong kind, saying
// what to write, and notes the value in force.
class Section {
 public:
  Section(Document& document, std::string name);

  // Refuses any other key, naming the nearest.
  void allow(const std::vector<std::string>& keys) const;

  [[nodiscard]] const Reader& reader() const { return document_.reader(); }
  [[nodiscard]] const Value* find(const std::string& key) const;
  [[nodiscard]] const Value::Table& entries() const;

  std::optional<std::int64_t> integer(const std::string& key, std::int64_t least, std::int64_t most,
                                      std::optional<std::int64_t> fallback = {});
  std::optional<double> number(const std::string& key, std::optional<double> fallback = {});
  std::optional<double> duration(const std::string& key, std::optional<double> fallback = {});
  bool flag(const std::string& key, bool fallback);
  std::optional<std::string> text(const std::string& key);
  // One string counts as a list of one.
  std::vector<std::string> texts(const std::string& key);
  // One of `words`, in any letter case.
  std::optional<std::string> keyword(const std::string& key, const std::vector<std::string>& words,
                                     std::optional<std::string> fallback = {});
  // Expands ~ and ${VAR}, and makes it absolute. With no `base` it was stored that way already.
  std::optional<std::filesystem::path> path(const std::string& key,
                                            const std::filesystem::path& base);
  // Turns each $NAME in a path into ${NAME}.
  [[nodiscard]] std::string with_braced_variables(std::string path,
                                                  const std::filesystem::path& base) const;

  // Writes a value into the document, so that the stored config spells it out.
  void store(const std::string& key, Value value);
  void note(const std::string& key, Value value);
  // The values in force, defaults included, under names such as "sweep.seed".
  [[nodiscard]] const Value::Table& noted() const { return noted_; }

  // The message follows the key's name: "sweep.trials" + " is ...".
  [[noreturn]] void reject(const std::string& key, const std::string& message) const;
  [[noreturn]] void reject_value(const std::string& key, const std::string& wanted) const;

 private:
  template <class T>
  std::optional<T> noting(const std::string& key, std::optional<T> value) {
    if (value) note(key, {*value});
    return value;
  }

  Document& document_;
  std::string name_;
  Value::Table noted_;
};

// "did you mean X?", or else the whole list.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

}  // namespace hpsweep

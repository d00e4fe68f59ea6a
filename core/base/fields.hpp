#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/base/text.hpp"
#include "hpsweep/value.hpp"

// One line of tab-separated fields: the encoding of journal records and of messages between ranks.
// A struct takes part by listing its members:
//
//   void fields(auto& visit) { visit(trial, epoch); }
//
// A variant's alternatives also have a `static constexpr std::string_view tag`. An enum is written
// as its number, unless a function `stored_words(Enum)` gives a word for each number.
namespace hpsweep {

template <class T>
concept WordedEnum = requires(T value) { stored_words(value); };

template <WordedEnum T>
std::string word_for(T value) {
  return std::string(stored_words(value).at(static_cast<std::size_t>(value)));
}

class FieldWriter {
 public:
  template <class... T>
  void operator()(const T&... values) {
    (put(values), ...);
  }
  [[nodiscard]] std::string take() { return std::move(line_); }

 private:
  void raw(std::string_view field);
  void put(std::string_view text);
  void put(const std::string& text) { put(std::string_view(text)); }
  void put(const Value& value);
  void put(const Value::Entry& entry) { (*this)(entry.name, entry.value); }

  template <class T>
  void put(const T& value) {
    if constexpr (WordedEnum<T>) {
      put(word_for(value));
    } else if constexpr (std::is_enum_v<T> || std::same_as<T, bool>) {
      put(static_cast<int>(value));
    } else if constexpr (std::is_arithmetic_v<T>) {
      std::array<char, 32> digits;
      const auto* end = std::to_chars(digits.begin(), digits.end(), value).ptr;
      raw({digits.cbegin(), end});
    } else if constexpr (requires { value.size(); }) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else if constexpr (requires { value.index(); }) {
      std::visit([this](const auto& held) { (*this)(held.tag, held); }, value);
    } else {
      const_cast<T&>(value).fields(*this);  // One list of members serves both directions.
    }
  }

  std::string line_;
  bool started_ = false;
};

// Throws Error on a line that does not fit the type.
class FieldReader {
 public:
  explicit FieldReader(std::string_view line) : rest_(line) {}

  template <class... T>
  void operator()(T&... values) {
    (get(values), ...);
  }
  void expect_end() const;

 private:
  [[noreturn]] static void malformed();
  std::string_view raw();
  std::size_t count();
  void get(std::string& text);
  void get(Value& value);
  void get(Value::Entry& entry) { (*this)(entry.name, entry.value); }

  template <class T>
  void get(T& value) {
    if constexpr (WordedEnum<T>) {
      const auto words = stored_words(value);
      const auto word = std::ranges::find(words, raw());
      if (word == words.end()) malformed();
      value = static_cast<T>(word - words.begin());
    } else if constexpr (std::is_enum_v<T> || std::same_as<T, bool>) {
      int number = 0;
      get(number);
      value = static_cast<T>(number);
    } else if constexpr (std::is_arithmetic_v<T>) {
      const auto number = parse_number<T>(raw());
      if (!number) malformed();
      value = *number;
    } else if constexpr (requires { value.has_value(); }) {
      value.reset();
      if (count() != 0) get(value.emplace());
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else {
      value.fields(*this);
    }
  }

  template <class T>
  void get(std::vector<T>& items) {
    items.resize(count());
    for (T& item : items) get(item);
  }

  template <class Key, class T>
  void get(std::map<Key, T>& items) {
    std::vector<std::pair<Key, T>> pairs;
    get(pairs);
    items = {pairs.begin(), pairs.end()};
  }

  template <class... T>
  void get(std::variant<T...>& value) {
    const std::string_view tag = raw();
    if (!((tag == T::tag && (get(value.template emplace<T>()), true)) || ...)) malformed();
  }

  std::string_view rest_;
  bool ended_ = false;
  int depth_ = 0;
};

template <class T>
std::string encode(const T& value) {
  FieldWriter writer;
  writer(value);
  return writer.take();
}

template <class T>
T decode(std::string_view line) {
  T value{};
  FieldReader reader(line);
  reader(value);
  reader.expect_end();
  return value;
}

}  // namespace hpsweep

#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/text.hpp"
#include "sweep/config/expression.hpp"

namespace hpsweep {

template <class... Args>
[[noreturn]] void refuse_formula(fmt::format_string<Args...> format, Args&&... args) {
  throw Expression::Mistake(fmt::format(format, std::forward<Args>(args)...));
}

// The part of a formula that has yet to be parsed.
class FormulaText {
 public:
  explicit FormulaText(std::string_view text) : rest_(trim(text)) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  // A symbol or a whole word: "order" does not start with "or".
  [[nodiscard]] bool starts_with(std::string_view token) const;
  // The next word, which may be empty.
  [[nodiscard]] std::string word() const;
  // The next word if a ( follows it, and otherwise empty.
  [[nodiscard]] std::string called_word() const;

  // These three go past what they find.
  bool take(std::string_view token);
  // A name may hold a dash, as batch-size does, so the longest one that fits is taken.
  std::optional<std::string> take_name(const std::vector<std::string>& names);
  std::optional<Value> take_literal();

  // Says why what comes next cannot stand there.
  [[noreturn]] void refuse_next() const;

 private:
  std::string skip(std::size_t size);
  Value take_number();

  std::string_view rest_;
};

}  // namespace hpsweep

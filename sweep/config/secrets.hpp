#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sweep/config/entry.hpp"

namespace hpsweep {

// The values of the variables that an entry names as ${NAME}. Any of them may be a credential, and
// a program that fails often repeats its arguments, so its output passes through here.
class Secrets {
 public:
  using Lookup = std::function<std::optional<std::string>(const char*)>;
  Secrets(const Entry& entry, const Lookup& value_of);

  // The text with each value replaced by its variable's name, between `open` and `close`.
  [[nodiscard]] std::string hidden_in(std::string_view text, std::string_view open = "${",
                                      std::string_view close = "}") const;
  // Undoes hidden_in.
  [[nodiscard]] std::string revealed_in(std::string_view text) const;
  // How many bytes at the end of the text may be the beginning of a value.
  [[nodiscard]] std::size_t unfinished_bytes(std::string_view text) const;

 private:
  struct Secret {
    std::string name, value;
  };
  std::vector<Secret> secrets_;  // The longest first, since one may hold another.
};

}  // namespace hpsweep

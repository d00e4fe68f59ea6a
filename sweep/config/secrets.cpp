#include "sweep/config/secrets.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/config/placeholders.hpp"

namespace hpsweep {

Secrets::Secrets(const Entry& entry, const Lookup& value_of) {
  // Replacing every "1" or "true" would garble a log, and the gaps would give the value away.
  constexpr std::size_t shortest = 8;
  for (const std::string& name : entry.variable_names()) {
    if (name == "HOME") continue;  // It stands for ~, and is a part of most paths.
    const std::string value = value_of(name.c_str()).value_or("");
    for (const std::string_view line : split(value, '\n')) {
      if (trim(line).size() >= shortest) secrets_.push_back({name, std::string(trim(line))});
    }
  }
  std::ranges::stable_sort(secrets_, std::greater(),
                           [](const Secret& it) { return it.value.size(); });
}

std::string Secrets::hidden_in(std::string_view text, std::string_view open,
                               std::string_view close) const {
  std::string shown(text);
  for (const auto& [name, value] : secrets_) {
    std::string_view rest = shown;
    std::string replaced;
    for (auto at = rest.find(value); at != rest.npos; at = rest.find(value)) {
      replaced.append(rest.substr(0, at)).append(open).append(name).append(close);
      rest.remove_prefix(at + value.size());
    }
    shown = replaced.append(rest);
  }
  return shown;
}

std::size_t Secrets::unfinished_bytes(std::string_view text) const {
  std::size_t most = 0;
  for (const Secret& secret : secrets_) {
    const std::string_view value = secret.value;
    for (std::size_t size = std::min(text.size(), value.size() - 1); size > most; --size) {
      if (text.ends_with(value.substr(0, size))) most = size;
    }
  }
  return most;
}

}  // namespace hpsweep

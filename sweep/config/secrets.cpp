#include "sweep/config/secrets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <set>

#include "core/base/text.hpp"
#include "sweep/config/placeholders.hpp"

namespace hpsweep {
namespace {

// Libraries differ in what they do with a slash and a space.
std::set<std::string> url_encodings(std::string_view value) {
  std::string text;
  for (const char byte : value) {
    const auto code = static_cast<unsigned char>(byte);
    const bool is_plain =
        std::isalnum(code) != 0 || std::string_view("-._~").find(byte) != text.npos;
    text += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", code);
  }
  std::set forms{text, with_replaced(text, "%2F", "/"), with_replaced(text, "%20", "+")};
  forms.erase(std::string(value));
  return forms;
}

}  // namespace

Secrets::Secrets(const Entry& entry, const Lookup& value_of) {
  // Replacing every "1" or "true" would garble a log, and the gaps would give the value away.
  constexpr std::size_t shortest = 8;
  for (const std::string& name : entry.variable_names()) {
    if (name == "HOME") continue;  // It stands for ~, and is a part of most paths.
    const std::string value = value_of(name.c_str()).value_or("");
    for (const std::string_view line : split(value, '\n')) {
      if (trim(line).size() < shortest) continue;
      for (const std::string& form : url_encodings(trim(line))) secrets_.push_back({name, form});
      secrets_.push_back({name, std::string(trim(line))});
    }
  }
  std::ranges::stable_sort(secrets_, std::greater(),
                           [](const Secret& it) { return it.value.size(); });
}

std::string Secrets::hidden_in(std::string_view text, std::string_view open,
                               std::string_view close) const {
  std::string shown(text);
  for (const auto& [name, value] : secrets_)
    shown = with_replaced(shown, value, std::string(open).append(name).append(close));
  return shown;
}

std::string Secrets::revealed_in(std::string_view text) const {
  std::string shown(text);
  // A value comes after its encoded forms.
  for (const auto& [name, value] : std::views::reverse(secrets_))
    shown = with_replaced(shown, "${" + name + "}", value);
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

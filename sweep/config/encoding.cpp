#include "sweep/config/encoding.hpp"

#include <utf8.h>

#include <algorithm>

#include "core/base/error.hpp"

namespace hpsweep {
namespace {

constexpr char32_t byte_escapes = 0x10ff00;

// Keeps what is UTF-8, and turns each other byte into the character `offset` plus its value.
std::string map_stray_bytes(std::string_view bytes, char32_t offset) {
  std::string text;
  for (auto from = bytes.begin(); from != bytes.end();) {
    auto stray = utf8::find_invalid(from, bytes.end());
    text.append(from, stray);
    if (stray != bytes.end())
      utf8::append(offset + static_cast<unsigned char>(*stray++), std::back_inserter(text));
    from = stray;
  }
  return text;
}

std::string to_utf8(std::string_view bytes, std::string_view place) {
  std::string text;
  if (const bool little = bytes.starts_with("\xff\xfe"); little || bytes.starts_with("\xfe\xff")) {
    std::u16string units;
    for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
      units += static_cast<char16_t>(static_cast<unsigned char>(bytes[little ? at + 1 : at]) << 8 |
                                     static_cast<unsigned char>(bytes[little ? at : at + 1]));
    }
    try {
      utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
    } catch (const utf8::exception&) {
      reject("{}{}: this is not UTF-16, as the file's start says; save the file as UTF-8", place,
             std::ranges::count(text, '\n') + 1);
    }
    return text;
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  const auto stray = utf8::find_invalid(bytes.begin(), bytes.end());
  if (stray == bytes.end()) return std::string(bytes);
  for (const unsigned char latin1 : bytes) utf8::append(latin1, std::back_inserter(text));
  if (text != map_stray_bytes(bytes, 0)) {
    reject(
        "{}{}: the byte 0x{:02X} is not UTF-8, though other text in the file is; retype that "
        "character, and save the file as UTF-8",
        place, std::count(bytes.begin(), stray, '\n') + 1, static_cast<unsigned char>(*stray));
  }
  return text;
}

}  // namespace

std::string plain_text(std::string_view bytes, std::string_view place) {
  std::string text;
  char previous = 0;
  for (const char c : to_utf8(bytes, place)) {
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

std::string escape_bytes(std::string_view bytes) { return map_stray_bytes(bytes, byte_escapes); }

std::string unescape_bytes(std::string_view text) {
  std::string bytes;
  for (auto at = text.begin(); at != text.end();) {
    const auto from = at;
    if (const char32_t code = utf8::next(at, text.end()); code >= byte_escapes + 0x80) {
      bytes += static_cast<char>(code - byte_escapes);
    } else {
      bytes.append(from, at);
    }
  }
  return bytes;
}

}  // namespace hpsweep

#include "sweep/config/encoding.hpp"

#include <utf8.h>

#include <algorithm>

#include "core/base/error.hpp"

namespace hpsweep {
namespace {

constexpr char32_t byte_escapes = 0x10ff00;

std::string with_line_feeds(std::string_view lines) {
  std::string text;
  char previous = 0;
  for (const char c : lines) {
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

std::ptrdiff_t line_at_end(std::string_view text) {
  return std::ranges::count(with_line_feeds(text), '\n') + 1;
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
             line_at_end(text));
    }
    return text;
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  // A workbook, say, or UTF-16 with no byte-order mark.
  if (const auto nul = bytes.find('\0'); nul != bytes.npos) {
    reject("{}{}: this is not UTF-8 text; save the file as UTF-8, or a workbook's sheet as CSV",
           place, line_at_end(bytes.substr(0, nul)));
  }
  const auto stray = utf8::find_invalid(bytes.begin(), bytes.end());
  if (stray == bytes.end()) return std::string(bytes);
  reject("{}{}: the byte 0x{:02X} is not UTF-8; save the file as UTF-8, or retype that character",
         place, line_at_end({bytes.begin(), stray}), static_cast<unsigned char>(*stray));
}

}  // namespace

std::string plain_text(std::string_view bytes, std::string_view place) {
  return with_line_feeds(to_utf8(bytes, place));
}

std::string escape_bytes(std::string_view bytes) {
  std::string text;
  for (auto from = bytes.begin(); from != bytes.end();) {
    auto stray = utf8::find_invalid(from, bytes.end());
    text.append(from, stray);
    if (stray != bytes.end())
      utf8::append(byte_escapes + static_cast<unsigned char>(*stray++), std::back_inserter(text));
    from = stray;
  }
  return text;
}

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

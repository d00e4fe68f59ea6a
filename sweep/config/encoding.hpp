#pragma once

#include <string>
#include <string_view>

namespace hpsweep {

// A text file as editors save one (UTF-8, or UTF-16 with a byte-order mark, with any line ending),
// turned into UTF-8 with plain line feeds. Other bytes do not say which code page they are in, so
// they are refused, with a message that starts with `place` and the number of the line.
std::string plain_text(std::string_view bytes, std::string_view place = "line ");

// A path is bytes, and TOML holds only UTF-8. So a byte that is not UTF-8 is stored as the
// private-use character U+10FF00 plus its value, and turned back when it is read.
std::string escape_bytes(std::string_view bytes);
std::string unescape_bytes(std::string_view text);

}  // namespace hpsweep

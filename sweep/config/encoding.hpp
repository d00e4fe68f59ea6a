#pragma once

#include <string>
#include <string_view>

namespace hpsweep {

// A text file as editors save one (UTF-8 or UTF-16 with a byte-order mark, Latin-1, any line
// ending), turned into UTF-8 with plain line feeds.
std::string plain_text(std::string_view bytes);

}  // namespace hpsweep

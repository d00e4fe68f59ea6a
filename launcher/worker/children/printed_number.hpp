#pragma once

#include <optional>
#include <string_view>

// Numbers as training scripts print them. Each function reads the whole number or gives nothing.
namespace hpsweep {

// The number that `text` begins with: padded, quoted, or as in tensor(0.31, device='cuda:0').
// Words may follow it, but not more digits, as in "1 234" or "0.1, 0.2".
std::optional<double> leading_number(std::string_view text);

struct MatchedNumber {
  std::optional<double> value;
  std::string_view text;  // Longer than the group, if the pattern cuts the number short.
};

// The number at `group`, which is the part of `line` that the pattern's first group has matched.
MatchedNumber matched_number(std::string_view pattern, std::string_view line,
                             std::string_view group);

}  // namespace hpsweep

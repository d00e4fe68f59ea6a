#pragma once

#include <string>
#include <string_view>

namespace hpsweep {

// Tells whether the first line of a resumed command is that of its checkpoint's epoch over again,
// as when it evaluates before it trains. It goes by the epochs and steps that the lines count.
class LineCounters {
 public:
  void take(std::string_view line);
  [[nodiscard]] bool is_repeated_by(std::string_view line) const;

  void fields(auto& visit) { visit(latest_, have_stood_still_); }

 private:
  std::string latest_;
  bool have_stood_still_ = false;  // So they count something else, such as a validation's steps.
};

}  // namespace hpsweep

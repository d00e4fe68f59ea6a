#include "sweep/config/python_command.hpp"

#include <algorithm>
#include <filesystem>

#include "core/base/text.hpp"

namespace hpsweep {

std::optional<std::size_t> python_target(const std::vector<std::string>& command) {
  for (std::size_t position = 1; position < command.size(); ++position) {
    const std::string& word = command[position];
    if (!word.starts_with('-')) return position;
    if (word == "-m" || word == "-c")
      return position + 1 < command.size() ? std::optional(position) : std::nullopt;
    if (word == "-W" || word == "-X") {
      ++position;
    } else if (!word.starts_with("-W") && !word.starts_with("-X") &&
               (word == "-" || word.find_first_not_of("bBdEIOPqsSuv", 1) != word.npos)) {
      break;
    }
  }
  return std::nullopt;
}

bool runs_python(const std::vector<std::string>& command) {
  return python_target(command) &&
         std::filesystem::path(command[0]).filename().string().starts_with("python");
}

bool is_module_name(std::string_view text) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c > 127; };
  return !text.ends_with(".py") &&
         std::ranges::all_of(split(text, '.'), [&](std::string_view part) {
           return !part.empty() && std::ranges::all_of(part, fits);
         });
}

}  // namespace hpsweep

#include "launcher/worker/runners/pasteable.hpp"

#include <fmt/format.h>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// A variable's name stands between two of these, since no argument can hold one.
constexpr std::string_view name_mark("\0", 1);

std::string shell_word(std::string_view text, const Secrets& secrets) {
  const std::string marked = secrets.hidden_in(text, name_mark, name_mark);
  std::string word;
  for (bool is_name = false; const std::string_view part : split(marked, name_mark.front())) {
    if (!part.empty()) word += is_name ? fmt::format("\"${{{}}}\"", part) : shell_quote(part);
    is_name = !is_name;
  }
  return word.empty() ? "''" : word;
}

}  // namespace

std::string left_to_shell(std::string_view name) {
  return fmt::format("{0}{1}{0}", name_mark, name);
}

std::string pasteable_command(const Child::Options& options, bool makes_directory,
                              const Secrets& secrets) {
  const std::string directory = shell_word(options.directory, secrets);
  std::string line = makes_directory ? fmt::format("mkdir -p {} && ", directory) : "";
  line += fmt::format("cd {} &&", directory);
  for (const auto& [name, value] : options.variables)
    line += fmt::format(" {}={}", name, shell_word(value, secrets));
  for (const std::string& word : options.command) line += " " + shell_word(word, secrets);
  return line + "\n";
}

}  // namespace hpsweep

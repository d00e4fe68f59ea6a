#include "launcher/code/hints.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/config/placeholders.hpp"

namespace hpsweep {
namespace {

bool shows(std::string_view output, const RE2& pattern) {
  return RE2::PartialMatch({output.data(), output.size()}, pattern);
}

// The name of a parameter that the arguments hold as one of these words.
std::optional<std::string> passed_as(const Params& params,
                                     const std::vector<std::string>& arguments,
                                     std::initializer_list<std::string> words) {
  for (const auto& [name, value] : params) {
    const std::string text = to_plain_text(value);
    if (as<std::string>(value) || std::ranges::count(words, text) == 0) continue;
    for (const std::string& argument : arguments) {
      if (argument == text || (argument.starts_with('-') && argument.ends_with("=" + text)))
        return name;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string pasteable_command(const Entry& entry, const Child::Options& options,
                              const EntryFiles& files) {
  static const RE2 one_variable(R"(\$\{(\w+)\})");
  const std::string directory = shell_quote(options.directory);
  // hpsweep removes a trial's directory if that stays empty.
  std::string line = fmt::format(
      "{}cd {} &&", depends_on_trial(entry.cwd) ? "mkdir -p " + directory + " && " : "", directory);
  const bool is_distributed = files.mentions("init_process_group");
  for (const auto& [name, value] : options.variables) {
    const auto own = std::ranges::find(entry.env, name, &Entry::Pairs::value_type::first);
    const bool is_torch =
        name.ends_with("RANK") || name.ends_with("WORLD_SIZE") || name.starts_with("MASTER_");
    const bool is_needed = ((is_torch || name.starts_with("HPSWEEP_")) && files.mentions(name)) ||
                           (is_torch && is_distributed) ||
                           (name == "PYTHONPATH" && !entry.code.copy.empty() && !value.empty());
    if (own == entry.env.end() && !is_needed) continue;
    std::string source;
    const bool is_passed_on = own != entry.env.end() &&
                              RE2::FullMatch(own->second, one_variable, &source) &&
                              environment_variable(source.c_str()) == value;
    line += fmt::format(" {}={}", name, is_passed_on ? "\"$" + source + "\"" : shell_quote(value));
  }
  for (const std::string& word : options.command) line += " " + shell_quote(word);
  return line + "\n";
}

std::string debugger_hint(const Config& config, TrialId trial, std::string_view cause) {
  if (cause.find("BdbQuit") == cause.npos || config.trial.entry.code.reads_input) return "";
  return fmt::format("; for breakpoint() to work, run the trial alone: hpsweep replay {} {}{}",
                     shell_quote(config.directory.string()), trial,
                     config.trial.ranks > 1 ? " --set trial.ranks=1" : "");
}

std::string failure_hint(const Config& config, const Params& params,
                         const std::vector<std::string>& arguments, std::string_view output) {
  static const RE2 distributed(
      R"(init_process_group|does not match the world size|ProcessGroupNCCL is only|have NCCL built)");
  static const RE2 bad_value(
      R"(AssertionError|ValueError|NameError|TypeError|invalid .*(value|choice))");
  const Entry& entry = config.trial.entry;
  const bool has_launcher = output.find("ChildFailedError") != output.npos;
  if (config.trial.ranks == 1 && entry.rank_variables && !has_launcher &&
      shows(output, distributed))
    return "; if the script takes RANK to mean a distributed launch, set trial.rank_variables = "
           "false";
  if (!shows(output, bad_value)) return "";
  if (const auto name = passed_as(params, arguments, {"true", "false"})) {
    return fmt::format(
        "; if the script wants True and False, write {{{}!s}} or {{args}} in trial.command", *name);
  }
  if (const auto name = passed_as(params, arguments, {"None"})) {
    return fmt::format(
        "; if the script cannot read None, give params.{} a `when` that leaves it out", *name);
  }
  return "";
}

}  // namespace hpsweep

#include "launcher/code/variable_digests.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>

#include "core/base/text.hpp"
#include "launcher/code/project.hpp"

namespace hpsweep {
namespace {

// A line with the salt, and then one for each variable with its name and its digest.
constexpr const char* digests_file = ".variables";

// Credentials are renewed, and the home and temporary folders belong to a login. A digest has just
// 16 bits, so that it fits too many guesses to confirm one of a long value.
std::map<std::string, std::string> variable_digests(const Entry& entry, std::string_view salt) {
  constexpr std::array jobs{"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "JOB_ID"};
  if (std::ranges::any_of(jobs, [](auto* it) { return environment_variable(it).has_value(); }))
    return {};
  std::map<std::string, std::string> digests;
  for (const std::string& name : entry.variable_names()) {
    const auto value = environment_variable(name.c_str());
    const bool is_the_logins = name == "HOME" || name.find("TMP") != name.npos;
    if (!value || sounds_like_credential(name) || is_the_logins) continue;
    digests[name] = fmt::format("{:04x}", crc32_of(fmt::format("{}{}", salt, *value)) & 0xffff);
  }
  return digests;
}

}  // namespace

void note_variables(const Entry& entry, const fs::path& snapshot) {
  std::string text = std::to_string(std::random_device()());
  const auto digests = variable_digests(entry, text);
  if (digests.empty()) return;
  for (const auto& [name, digest] : digests) text += fmt::format("\n{} {}", name, digest);
  const auto file = File::try_open(snapshot / digests_file, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file) return;
  // A short value can be found from any digest by trying, so only its owner may read them.
  std::error_code unprotected;
  fs::permissions(snapshot / digests_file, fs::perms::owner_read | fs::perms::owner_write,
                  unprotected);
  if (!unprotected) file->write(text);
}

std::vector<std::string> changed_variables(const Entry& entry, const fs::path& snapshot) {
  const std::string text = read_file(snapshot / digests_file).value_or("");
  const auto lines = split(text, '\n');
  const auto now = variable_digests(entry, lines.front());
  std::vector<std::string> names;
  for (const std::string_view line : lines) {
    const auto words = split(line, ' ');
    const auto digest = now.find(std::string(words.front()));
    if (digest != now.end() && digest->second != words.back())
      names.push_back("${" + digest->first + "}");
  }
  return names;
}

}  // namespace hpsweep

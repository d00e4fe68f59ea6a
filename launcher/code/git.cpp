#include "launcher/code/git.hpp"

#include <optional>

#include "core/base/text.hpp"
#include "launcher/system/file_events.hpp"
#include "launcher/worker/children/child.hpp"

namespace hpsweep {
namespace {

std::optional<std::string> ask_git(const fs::path& root, const std::vector<std::string>& question,
                                   double timeout_seconds = 30) {
  if (std::error_code unknown; root.empty() || !fs::exists(root / ".git", unknown))
    return std::nullopt;
  // Without the flag, git would lock the index, and could fail a commit of the user's.
  Child::Options options{{"git", "--no-optional-locks", "--literal-pathspecs"}, {}, root};
  options.command.insert(options.command.end(), question.begin(), question.end());
  for (const char* name : {"PATH", "HOME", "LD_LIBRARY_PATH"})
    options.variables[name] = environment_variable(name).value_or("");
  const Pipe out = Pipe::plain(), error = Pipe::plain();
  std::string answer;
  const auto read = [&] {
    for (std::string unused; read_available(error.reader.descriptor(), unused);) unused.clear();
    while (read_available(out.reader.descriptor(), answer)) continue;
  };
  Child git(options, out.writer.descriptor(), error.writer.descriptor());
  git.end_within(timeout_seconds, [&](double seconds) {
    await_input({git.descriptor(), out.reader.descriptor()}, seconds);
    read();
  });
  read();
  return git.failure() ? std::nullopt : std::optional(answer);
}

}  // namespace

CodeVersion version_of(std::string hash, const CodeFiles& files, const fs::path& root) {
  const auto commit = ask_git(root, {"rev-parse", "HEAD"});
  if (!commit) return {std::move(hash)};
  // Of the untracked files, only source files count, since trials leave settings and results.
  constexpr std::size_t most_arguments = 500;
  std::vector<std::string> untracked{"ls-files", "--others", "--exclude-standard", "--", ".git"};
  for (const auto& [name, digest] : files) {
    if (!tracing::is_settings(name) && untracked.size() < most_arguments) untracked.push_back(name);
  }
  const bool dirty = ask_git(root, {"status", "--porcelain", "--untracked-files=no"}) != "" ||
                     ask_git(root, untracked) != "";
  return {std::move(hash), std::string(trim(*commit)), dirty};
}

std::vector<fs::path> listed_by_git(const fs::path& root) {
  constexpr double seconds_to_search = 5;  // A data set may lie there that git does not ignore.
  const std::string names =
      ask_git(root, {"ls-files", "-z", "--recurse-submodules"}).value_or("") +
      ask_git(root, {"ls-files", "-z", "--others", "--exclude-standard"}, seconds_to_search)
          .value_or("");
  std::vector<fs::path> paths;
  for (const std::string_view name : split(names, '\0')) {
    if (tracing::is_source(name) || tracing::is_settings(name)) paths.push_back(root / name);
  }
  return paths;
}

}  // namespace hpsweep

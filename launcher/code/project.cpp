#include "launcher/code/project.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <deque>
#include <set>
#include <tuple>

#include "core/base/text.hpp"
#include "launcher/code/git.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/file_events.hpp"
#include "sweep/config/placeholders.hpp"
#include "sweep/config/secrets.hpp"

namespace hpsweep {
namespace {

bool has_code_suffix(const fs::path& path) {
  return tracing::is_source(path.native()) || tracing::is_settings(path.native());
}

bool is_hidden(const fs::path& path) { return path.filename().native().starts_with('.'); }

// Where a relative path in the command starts.
fs::path working_folder(const Entry& entry) {
  const fs::path folder = fixed_text(entry.cwd).value_or(entry.inputs);
  return folder.empty() ? folder : (fs::absolute(folder) / "").lexically_normal().parent_path();
}

// They need not exist, since a snapshot may stand in for them.
std::vector<fs::path> paths_in(const Entry& entry) {
  std::vector<fs::path> files;
  if (const auto program = own_program(entry)) files.push_back(*program);
  if (entry.module.ends_with(".py")) files.emplace_back(entry.module);
  for (std::size_t position = 1; position < entry.command.size(); ++position) {
    const std::string text = fixed_text(entry.command[position]).value_or("");
    const fs::path file = (working_folder(entry) / text).lexically_normal();
    const bool may_be_shell_line = file.filename().native().find(' ') != text.npos;
    if (has_code_suffix(text) && (!may_be_shell_line || is_there(file))) files.push_back(file);
  }
  return files;
}

// Tells the project's folders from the sweeps, environments and caches that lie among them.
class Folders {
 public:
  Folders(fs::path root, fs::path sweep) : root_(std::move(root)), sweep_(std::move(sweep)) {}

  bool is_own(const fs::path& folder) {
    if (folder == root_ || !folder.has_relative_path()) return true;
    if (const auto known = is_own_.find(folder); known != is_own_.end()) return known->second;
    const auto holds = [&](const char* name) { return is_there(folder / name); };
    const bool is_foreign =
        is_hidden(folder) || folder == sweep_ || folder.filename() == "node_modules" ||
        (!holds("__init__.py") && (holds(layout::journal) || holds("pyvenv.cfg") ||
                                   holds("conda-meta") || holds(layout::snapshot_origin)));
    return is_own_[folder] = !is_foreign && is_own(folder.parent_path());
  }

  // Goes outwards from `first`, and gives up on a folder of data and on a tree such as a home.
  std::vector<fs::path> walk(const fs::path& first) {
    constexpr int most_in_folder = 2000, most_in_all = 20'000;
    std::vector<fs::path> files;
    std::deque<fs::path> waiting{first};
    if (first != root_) waiting.push_back(root_);
    for (int seen = 0; !waiting.empty() && seen < most_in_all; waiting.pop_front()) {
      std::vector<fs::directory_entry> entries;
      std::error_code error;
      for (fs::directory_iterator it(waiting.front(), error), end;
           it != end && entries.size() <= most_in_folder; it.increment(error))
        entries.push_back(*it);
      seen += static_cast<int>(entries.size());
      if (entries.size() > most_in_folder && waiting.front() != first) continue;
      std::ranges::sort(entries, std::less());
      for (const fs::directory_entry& entry : entries) {
        if (has_code_suffix(entry)) {
          files.push_back(entry);
        } else if (entry.is_directory(error) && !entry.is_symlink(error) && entry.path() != first &&
                   is_own(entry)) {
          waiting.push_back(entry);
        }
      }
    }
    return files;
  }

 private:
  fs::path root_, sweep_;
  std::map<fs::path, bool> is_own_;
};

// People share a sweep's directory more freely than their project.
bool may_hold_credentials(const fs::path& file) {
  return !tracing::is_source(file.native()) && sounds_like_credential(file.filename());
}

bool holds_value(const fs::path& file, const Secrets& secrets) {
  const std::string text = read_file(file, tracing::largest_settings_bytes).value_or("");
  return secrets.hidden_in(text) != text;
}

// In the order in which they are to be taken.
std::vector<fs::path> candidates(const Config& config, const fs::path& root) {
  constexpr int most_json_in_folder = 100;  // More are a data set.
  const fs::path near = entry_folder(config.trial.entry);
  Folders folders(root, config.directory);
  std::vector<fs::path> files = listed_by_git(root);
  // git may be missing, or may ignore the entry's whole folder.
  if (std::ranges::none_of(files, [&](const fs::path& file) {
        return has_code_suffix(file) && is_within(file, near);
      }))
    files = folders.walk(near);

  std::map<fs::path, int> json_files;
  const auto is_json = [](const fs::path& file) { return file.native().ends_with(".json"); };
  for (const fs::path& file : files) {
    if (is_json(file)) ++json_files[file.parent_path()];
  }
  std::erase_if(files, [&](const fs::path& file) {
    const bool is_result =
        file == config.directory / layout::best || file == config.directory / layout::config;
    return !has_code_suffix(file) || is_hidden(file) || is_result ||
           tracing::is_joblib_cache(file.native()) ||
           (is_json(file) && json_files[file.parent_path()] > most_json_in_folder) ||
           may_hold_credentials(file) || !folders.is_own(file.parent_path());
  });
  std::ranges::stable_sort(files, {}, [&](const fs::path& file) {
    return std::tuple(is_json(file), !file.native().starts_with(near.native()),
                      std::ranges::count(file.native(), '/'));
  });
  return files;
}

}  // namespace

fs::path entry_folder(const Entry& entry) {
  if (entry.kind == Entry::Kind::plugin) return fs::path(entry.plugin).parent_path();
  if (entry.kind == Entry::Kind::python && !entry.is_stored_function())
    return fs::path(entry.module).parent_path();
  for (const fs::path& file : paths_in(entry)) {
    if (tracing::is_source(file.native()) && is_there(file.parent_path()))
      return file.parent_path();
  }
  return working_folder(entry);
}

fs::path project_root(const Entry& entry) {
  fs::path folder = entry_folder(entry);
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (is_there(above / ".git")) return above;
  }
  if (entry.kind == Entry::Kind::plugin) return folder;
  const fs::path cwd = working_folder(entry);
  return !cwd.empty() && is_within(folder, cwd) ? cwd : folder;
}

std::optional<fs::path> own_program(const Entry& entry) {
  static const RE2 interpreter("python[0-9.]*|(ba|z)?sh|env|perl|julia|uv|torchrun|accelerate");
  if (entry.plugin.starts_with('/')) return entry.plugin;
  const auto text = entry.command.empty() ? std::nullopt : fixed_text(entry.command.front());
  if (!text || !text->starts_with('/') ||
      RE2::FullMatch(fs::path(*text).filename().native(), interpreter))
    return std::nullopt;
  return fs::path(*text).lexically_normal();
}

std::vector<fs::path> named_files(const Entry& entry) {
  std::vector<fs::path> files = paths_in(entry);
  std::erase_if(files, [](const fs::path& file) {
    std::error_code unknown;
    return !fs::is_regular_file(file, unknown);
  });
  return files;
}

CodeFiles list_code(const Config& config, const fs::path& root, const fs::path& config_file) {
  constexpr std::size_t most_files = 2000;
  constexpr std::uintmax_t most_bytes = 32 << 20, largest_program = 256 << 20;
  const Entry& entry = config.trial.entry;
  CodeFiles code;
  std::uintmax_t bytes = 0;
  const Secrets secrets(entry, environment_variable);
  const bool has_variables = !entry.variable_names().empty();
  const auto add = [&](const fs::path& file, std::uintmax_t largest) {
    std::error_code gone;
    const std::uintmax_t size = fs::file_size(file, gone);
    if (gone || size > largest || file == config_file || !is_within(file, root)) return;
    if (has_variables && has_code_suffix(file) && holds_value(file, secrets)) return;
    if (const auto digest = digest_of(file)) code[name_in(root, file)] = *digest;
    bytes += size;
  };
  for (const fs::path& file : named_files(entry)) {
    if (!has_code_suffix(file) || tracing::is_source(file.native())) add(file, largest_program);
  }
  if (entry.kind == Entry::Kind::plugin) return code;
  bytes = 0;
  for (const fs::path& file : candidates(config, root)) {
    if (code.size() >= most_files || bytes >= most_bytes) break;
    add(file, tracing::largest_settings_bytes);
  }
  return code;
}

bool sounds_like_credential(std::string name) {
  static const RE2 camel_case("([a-z])([A-Z])"),
      words(
          "(?i)secret|credential|passw|^tokens\\.|(token|apikeys?)($|[^a-z])|"
          "(^|[^a-z])(keys?|o?auth|pass|pin|kaggle|accounts?)($|[^a-z])");
  RE2::GlobalReplace(&name, camel_case, "\\1_\\2");
  return RE2::PartialMatch(name, words);
}

std::optional<std::string> digest_of(const fs::path& file) {
  std::error_code unknown;
  const auto opened =
      fs::is_regular_file(file, unknown) ? File::try_open(file, O_RDONLY) : std::nullopt;
  if (!opened) return std::nullopt;
  tracing::Digest digest;
  std::string block;
  for (std::uint64_t at = 0; !(block = opened->read(at, 64 << 10)).empty(); at += block.size())
    digest.add(block);
  return digest.text().data();
}

// A letter comes first, or a spreadsheet would read a hash such as 1234e567 as a number.
std::string version_from(std::string_view text) { return fmt::format("v{:08x}", crc32_of(text)); }

std::string name_in(const fs::path& root, const fs::path& path) {
  return is_within(path, root) ? path.lexically_relative(root) : path;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

std::optional<std::string> fixed_text(const std::string& text) {
  if (depends_on_trial(text)) return std::nullopt;
  return fill(text, {.variable = [](const std::string& name) {
                return environment_variable(name.c_str()).value_or("");
              }});
}

}  // namespace hpsweep

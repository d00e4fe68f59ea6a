#include "launcher/code/entry_files.hpp"

#include <fcntl.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/installation.hpp"
#include "sweep/config/placeholders.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_entry_files = 5000, block_bytes = 1 << 20;
constexpr std::size_t most_in_code_folder = 2000;  // A folder with more is taken for data.

bool is_one_of(const fs::path& name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name.native()) > 0;
}

bool is_source(const fs::path& path) {
  return is_one_of(path.extension(), {".py", ".sh", ".bash", ".jl", ".R", ".lua", ".pl", ".cu"});
}

// Scripts often write JSON, so that counts only in a folder of settings.
bool is_settings(const fs::path& path) {
  return is_one_of(path.extension(), {".yaml", ".yml", ".gin"});
}

std::vector<std::string> matches_in(std::string_view text, const RE2& pattern) {
  std::vector<std::string> found;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string one; RE2::FindAndConsume(&rest, pattern, &one);) found.push_back(one);
  return found;
}

std::vector<std::string> words_in(std::string_view text) {
  static const RE2 word(R"(([\w\x80-\xff]+))", RE2::Latin1);
  return matches_in(text, word);
}

std::optional<fs::path> working_folder(const Entry& entry) {
  const auto cwd = entry.kind == Entry::Kind::plugin ? std::nullopt : fixed_text(entry.cwd);
  return cwd ? std::optional(in_snapshot(entry, *cwd)) : std::nullopt;
}

std::optional<fs::path> existing_file(const Entry& entry, const fs::path& written) {
  const auto folder = working_folder(entry);
  if (written.is_relative() && !folder) return std::nullopt;
  const fs::path path = (folder.value_or("") / written).lexically_normal();
  std::error_code unknown;
  return fs::is_regular_file(path, unknown) ? std::optional(path) : std::nullopt;
}

// The folder of the function, the plugin or the script, or else the one where the command runs.
fs::path entry_folder(const Entry& entry) {
  if (entry.kind == Entry::Kind::plugin) return fs::path(entry.plugin).parent_path();
  if (entry.kind == Entry::Kind::python) return fs::path(entry.module).parent_path();
  for (std::size_t position = 0; position < entry.command.size(); ++position) {
    const auto file = file_named_by(entry, position);
    if (file && (is_source(*file) || !working_folder(entry))) return file->parent_path();
  }
  return working_folder(entry).value_or("");
}

class EntrySearch {
 public:
  explicit EntrySearch(const Config& config) : config_(config), entry_(config.trial.entry) {}

  EntryFiles run() {
    add_named_files();
    const std::size_t named = found_.items.size();
    if (entry_.kind != Entry::Kind::plugin) follow_mentions();

    const auto is_python = [](const EntryFiles::Item& it) { return it.path.extension() == ".py"; };
    const auto others = found_.items.begin() + static_cast<std::ptrdiff_t>(named);
    const bool starts_in_python =
        entry_.kind == Entry::Kind::python || std::any_of(found_.items.begin(), others, is_python);
    found_.needs_working_directory =
        std::any_of(others, found_.items.end(), [&](const EntryFiles::Item& item) {
          return !starts_in_python || !is_python(item) || quoted_.contains(item.path.filename());
        });
    found_.hash = hash();
    return std::move(found_);
  }

 private:
  // Python imports from a `searched` folder. Every file of a `package` counts once the package's
  // name appears, since a model is often picked by a name that is only put together at run time.
  enum class Folder { searched, package, settings, other };
  struct Candidate {
    fs::path path;
    bool is_folder = false;
    Folder parent = Folder::other;
  };

  void add_named_files() {
    if (entry_.kind == Entry::Kind::plugin) {
      const bool shipped = !entry_.plugin.starts_with('/');
      add_file(shipped ? module_directory() / (entry_.plugin + ".so") : fs::path(entry_.plugin));
    } else if (entry_.kind == Entry::Kind::python) {
      if (entry_.module.ends_with(".py")) return add_file(entry_.module);
      add_words(fs::path(entry_.module).filename().native());
    }
    for (std::size_t position = 0; position < entry_.command.size(); ++position) {
      if (const auto file = file_named_by(entry_, position)) add_file(*file);
    }
  }

  void follow_mentions() {
    found_.words.insert("src");  // A project's packages may lie there, and no import says so.
    for (const std::string& text : wrapped_command()) add_argument(text);
    for (const Parameter& parameter : config_.space) {
      if (std::holds_alternative<Range>(parameter.domain)) continue;
      for (std::uint64_t i = 0; i < parameter.size().value_or(0); ++i) {
        if (const Value value = parameter.at(i); as<std::string>(value))
          add_argument(*as<std::string>(value));
      }
    }
    const fs::path root = project_root(entry_), cwd = working_folder(entry_).value_or("");
    for (const fs::path& folder : {entry_folder(entry_), cwd, root}) list(folder, Folder::searched);
    for (const std::string path = python_path(); const auto written : split(path, ':')) {
      const fs::path folder = in_snapshot(entry_, (cwd / written).lexically_normal());
      if (is_within(folder, root) && folder.filename() != "site-packages")
        list(folder, Folder::searched);
    }
    for (std::size_t before = 0; before != found_.items.size() + listed_.size();) {
      before = found_.items.size() + listed_.size();
      for (Candidate& candidate : std::exchange(candidates_, {})) {
        if (!take(candidate)) candidates_.push_back(std::move(candidate));
      }
    }
  }

  [[nodiscard]] std::string python_path() const {
    const auto own = std::ranges::find(entry_.env, "PYTHONPATH", &Entry::Pairs::value_type::first);
    return (own != entry_.env.end() ? fixed_text(own->second) : environment_variable("PYTHONPATH"))
        .value_or("");
  }

  // The wrapper and the command, without the files that the command names by path. The folder names
  // in such a path would count as mentions.
  [[nodiscard]] std::vector<std::string> wrapped_command() const {
    std::vector<std::string> texts = entry_.wrapper;
    for (std::size_t position = 0; position < entry_.command.size(); ++position) {
      if (!file_named_by(entry_, position)) texts.push_back(entry_.command[position]);
    }
    return texts;
  }

  // The argument may be a whole line for a shell, or an option with its value.
  void add_argument(const std::string& text) {
    static const RE2 path(R"(([^\s="';]+))", RE2::Latin1);
    for (const std::string& part : matches_in(text, path)) {
      const auto file =
          is_source(part) || is_settings(part) ? existing_file(entry_, part) : std::nullopt;
      if (!file) {
        add_words(part);
        continue;
      }
      quoted_.insert(file->filename());
      add_file(*file);
    }
  }

  void add_words(std::string_view text) {
    for (std::string& word : words_in(text)) found_.words.insert(std::move(word));
  }

  // In Python, only imports and strings name files: model.eval() has nothing to do with eval.py.
  void add_mentions(const fs::path& path, std::string_view text) {
    static const RE2 python_mention(
        R"(((?:from\s+[\w.]+\s+)?\bimport\s+(?:\([^)]*\)|(?:\\\n|.)*)|["'][^\s"']+["']|)"
        R"([\w./-]+\.(?:py|sh|ya?ml)\b|-m [\w.]+|init_process_group))",
        RE2::Latin1);
    static const RE2 quoted_script(R"(([\w.-]+\.py)["'])", RE2::Latin1);
    for (const std::string& name : matches_in(text, quoted_script)) quoted_.insert(name);
    if (path.extension() != ".py") return add_words(text);
    for (const std::string& mention : matches_in(text, python_mention)) add_words(mention);
  }

  void add_file(const fs::path& path) {
    if (found_.items.size() == most_entry_files || !added_.insert(path).second) return;
    std::error_code unknown;
    if (!fs::is_regular_file(path, unknown)) return;
    // Take the time before the contents, so that the next check sees an edit made in between.
    EntryFiles::Item item{.path = path, .modified = fs::last_write_time(path, unknown)};
    const auto file = File::try_open(path, O_RDONLY);
    if (!file) return;
    for (std::string block; !(block = file->read(item.bytes, block_bytes)).empty();) {
      if (item.bytes == 0 && block.find('\0') == block.npos) add_mentions(path, block);
      item.crc = crc32_of(block, item.crc);
      item.bytes += block.size();
    }
    found_.items.push_back(std::move(item));
  }

  void list(const fs::path& folder, Folder kind) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (error || !listed_.insert(real).second) return;
    std::vector<Candidate> inside;
    std::size_t count = 0;
    for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
      if (++count > most_in_code_folder && kind != Folder::searched) return;
      std::error_code unknown;
      const bool is_folder = it->is_directory(unknown);
      const bool counts = is_folder || is_source(*it) ||
                          (kind == Folder::settings ? is_source_or_settings(*it)
                                                    : kind != Folder::other && is_settings(*it));
      if (counts && !it->path().filename().native().starts_with('.'))
        inside.push_back({it->path(), is_folder, kind});
    }
    std::ranges::sort(inside, {}, &Candidate::path);
    candidates_.insert(candidates_.end(), inside.begin(), inside.end());
  }

  // Returns false if a later mention could still bring it in.
  bool take(const Candidate& candidate) {
    const auto& [path, is_folder, parent] = candidate;
    const bool mentioned = found_.mentions((is_folder ? path.filename() : path.stem()).native());
    if (!mentioned && parent != Folder::package && parent != Folder::settings) return false;
    if (!is_folder) {
      add_file(path);
      return true;
    }
    const auto holds = [&folder = path](const char* name) {
      std::error_code unknown;
      return fs::exists(folder / name, unknown);
    };
    const Folder kind = holds("__init__.py") ? Folder::package
                        : parent == Folder::settings ||
                                is_one_of(path.filename(), {"conf", "config", "configs", "cfg"})
                            ? Folder::settings
                            : Folder::other;
    if (!mentioned && kind == Folder::other) return false;
    // Sweeps and Python environments hold no code of the project's.
    const bool is_foreign = kind != Folder::package &&
                            (holds(layout::journal) || holds("pyvenv.cfg") || holds("conda-meta"));
    if (!is_foreign && path != config_.directory) list(path, kind);
    return true;
  }

  [[nodiscard]] std::string hash() const {
    std::vector<std::string> lines;
    for (const char* key : {"trial.python", "trial.command"}) {
      if (const Value* entry = find_named(config_.fixed, key)) lines.push_back(to_json(*entry));
    }
    for (const EntryFiles::Item& item : found_.items)
      lines.push_back(fmt::format("{} {}", item.path.filename().native(), item.crc));
    std::ranges::sort(lines);
    // A letter comes first, or a spreadsheet would read a hash such as 1234e567 as a number.
    return fmt::format("v{:08x}", crc32_of(join(lines)));
  }

  const Config& config_;
  const Entry& entry_;
  EntryFiles found_;
  std::vector<Candidate> candidates_;
  std::set<fs::path> added_, listed_;
  std::set<fs::path> quoted_;  // Names of scripts that the code may open by their paths.
};

}  // namespace

bool EntryFiles::mentions(std::string_view name) const {
  const std::vector<std::string> parts = words_in(name);
  return !parts.empty() &&
         std::ranges::all_of(parts, [&](const std::string& part) { return words.contains(part); });
}

bool EntryFiles::changed_on_disk() const {
  return std::ranges::any_of(items, [](const Item& item) {
    std::error_code gone;
    return fs::last_write_time(item.path, gone) != item.modified ||
           fs::file_size(item.path, gone) != item.bytes;
  });
}

EntryFiles find_entry_files(const Config& config) { return EntrySearch(config).run(); }

fs::path project_root(const Entry& entry) {
  if (!entry.code.copy.empty()) return entry.code.copy;
  const fs::path folder = entry_folder(entry);
  std::error_code unknown;
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (fs::exists(above / ".git", unknown)) return above;
  }
  const auto cwd = working_folder(entry);
  return cwd && is_within(folder, *cwd) ? *cwd : folder;
}

bool is_source_or_settings(const fs::path& path) {
  return is_source(path) || is_settings(path) ||
         is_one_of(path.extension(), {".json", ".ini", ".cfg"});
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

std::optional<fs::path> file_named_by(const Entry& entry, std::size_t position) {
  static const RE2 interpreter("python[0-9.]*|(ba|z)?sh|env|perl|julia|uv|torchrun|accelerate");
  const auto text = fixed_text(entry.command[position]);
  if (!text) return std::nullopt;
  const bool is_own_program = position == 0 && text->find('/') != text->npos &&
                              !RE2::FullMatch(fs::path(*text).filename().native(), interpreter);
  const bool is_script = position > 0 && (is_source(*text) || is_settings(*text));
  return is_own_program || is_script ? existing_file(entry, *text) : std::nullopt;
}

fs::path in_snapshot(const Entry& entry, const fs::path& path) {
  const fs::path root = entry.code.root, copy = entry.code.copy;
  if (copy.empty() || is_within(path, copy) || !is_within(path, root)) return path;
  return path == root ? copy : copy / path.lexically_relative(root);
}

}  // namespace hpsweep

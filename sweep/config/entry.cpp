#include "sweep/config/entry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "core/base/text.hpp"
#include "sweep/config/config.hpp"
#include "sweep/config/placeholders.hpp"
#include "sweep/config/python_command.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

namespace fs = std::filesystem;

// A resume compares only the names of an entry's files, and not their folders, so that a project
// can move.
class EntryReader {
 public:
  EntryReader(Section& section, const fs::path& base, Config& config)
      : section_(section), base_(base), config_(config), entry_(config.trial.entry) {}

  void read() {
    std::vector<std::string> given;
    for (const char* key : {"plugin", "python", "command", "optuna"}) {
      if (section_.find(key)) given.emplace_back(key);
    }
    if (given.empty()) {
      section_.reject("plugin", R"(is missing; under [trial], write python = "train.py:train", )"
                                R"(command = ["./train", "{params}"] or plugin = "mlp")");
    }
    if (given.size() > 1)
      section_.reject(given[1], "cannot go with trial." + given[0] + "; keep one");
    const bool is_function = given[0] == "python" || given[0] == "optuna";
    if (!is_function) refuse({"interpreter", "reuse"}, "python");
    if (given[0] != "command") refuse({"metrics", "checkpoint", "checkpoint_order"}, "command");
    read_snapshot();
    if (given[0] == "plugin") return read_plugin();
    read_process_options();
    is_function ? read_python(given[0]) : read_command();
    read_preload();
  }

 private:
  void refuse(std::initializer_list<const char*> keys, const std::string& kinds) const {
    for (const char* key : keys) {
      if (section_.find(key)) section_.reject(key, "is for a " + kinds + " trial; remove it");
    }
  }

  // A stored config and a batch script name the snapshot that was taken for them.
  void read_snapshot() {
    const Value* value = section_.find("snapshot");
    const auto* text = value ? as<std::string>(*value) : nullptr;
    if (text && text->starts_with('/')) entry_.snapshot_path = *text;
    entry_.snapshot = !entry_.snapshot_path.empty() || section_.flag("snapshot", true);
  }

  void read_plugin() {
    refuse({"wrapper", "env", "cwd", "inputs", "stop_grace", "rank_variables", "preload"},
           "python or command");
    const std::string plugin = *section_.text("plugin");
    const bool shipped = plugin.find_first_of("/.$~") == plugin.npos;
    entry_.plugin = shipped ? lower_case(trim(plugin)) : section_.path("plugin", base_)->string();
    config_.fixed.push_back({"trial.plugin", {fs::path(entry_.plugin).filename().string()}});
  }

  // An Optuna script's arguments follow it, in a list or after spaces.
  std::string take_arguments(const std::string& key) {
    if (key != "optuna") return *section_.text(key);
    std::vector<std::string>& arguments = entry_.arguments;
    if (const auto* list = as<Value::List>(*section_.find(key)); list && !list->empty()) {
      std::ranges::transform(*list, std::back_inserter(arguments), to_plain_text);
    } else {
      const std::string line(trim(*section_.text(key)));
      const std::size_t end = line.find(".py ");
      if (end == line.npos || trim(line.substr(end + 3)).starts_with(':')) return line;
      if (line.find_first_of("\"'\\", end) != line.npos)
        section_.reject_value(key, R"(a list of words, such as ["tune.py", "--name", "a b"])");
      arguments.push_back(line.substr(0, end + 3));
      for (const std::string_view word : split(std::string_view(line).substr(end + 3), ' ')) {
        if (!word.empty()) arguments.emplace_back(word);
      }
    }
    std::string script = std::move(arguments.front());
    arguments.erase(arguments.begin());
    return script;
  }

  void read_python(const std::string& key) {
    entry_.kind = Entry::Kind::python;
    const std::string written = take_arguments(key);
    const bool is_whole =
        written.ends_with(".pkl") ||
        (key == "optuna" && (written.ends_with(".py") || is_module_name(written)));
    const std::size_t colon = is_whole ? written.npos : written.rfind(':');
    if (colon != written.npos) entry_.function = trim(written.substr(colon + 1));
    if (colon == 0 || (entry_.function.empty() && !is_whole) ||
        entry_.function.find_first_of("/( ") != written.npos) {
      section_.reject_value(key, key == "optuna"
                                     ? R"(a script, such as "tune.py" or ["tune.py", "--fast"])"
                                     : R"(a file and a function in it, such as "train.py:train")");
    }
    section_.store(key, {std::string(trim(written.substr(0, colon)))});
    entry_.module = *section_.path(key, base_);
    const auto with_arguments = [&](const std::string& first) {
      Value::List words{{first}};
      for (const std::string& word : entry_.arguments) words.push_back({word});
      return words.size() == 1 ? words.front() : Value{words};
    };
    section_.store(key, with_arguments(entry_.module + (is_whole ? "" : ":" + entry_.function)));
    config_.fixed.push_back({entry_.is_stored_function() ? "trial.function" : "trial." + key,
                             with_arguments(entry_.python_name())});
    entry_.interpreter = section_.text("interpreter").value_or("python3");
    if (entry_.interpreter.find_first_of("/$~") != written.npos)
      entry_.interpreter = *section_.path("interpreter", base_);
    entry_.reuse = section_.flag("reuse", false);
  }

  void read_command() {
    entry_.kind = Entry::Kind::command;
    entry_.command = words("command");
    if (entry_.command.empty()) section_.reject("command", "is empty; name a program");
    Value::List fixed;
    for (const std::string& word : entry_.command) {
      const bool is_path =
          word.starts_with('/') ||
          (word.find(' ') == word.npos && (word.ends_with(".py") || word.ends_with(".sh")));
      const bool is_file = is_path && fixed.size() <= script_position(entry_.command);
      fixed.push_back({is_file ? fs::path(word).filename().string() : word});
    }
    config_.fixed.push_back({"trial.command", {fixed}});
    if (const Value* patterns = section_.find("metrics"))
      add_pairs("metrics", "", *patterns, entry_.patterns);
    read_checkpoint();
  }

  void read_checkpoint() {
    if (const auto order = section_.keyword("checkpoint_order", {"before", "after"}))
      entry_.checkpoint_order =
          order == "before" ? CheckpointOrder::before : CheckpointOrder::after;
    const auto written = section_.text("checkpoint");
    if (!written) {
      if (entry_.checkpoint_order)
        section_.reject("checkpoint_order", "needs trial.checkpoint; add that, or remove it");
      return;
    }
    constexpr std::string_view directory = "{trial.dir}/";
    std::string_view text = trim(*written);
    if (text.starts_with(directory)) text.remove_prefix(directory.size());
    const fs::path whole = fs::path(text).lexically_normal();
    const fs::path pattern = whole.has_filename() ? whole : whole.parent_path();
    entry_.checkpoint = pattern;
    if (pattern.empty() || pattern.is_absolute() || pattern == "." || *pattern.begin() == ".." ||
        text.starts_with('~') || pattern.filename() == "**") {
      section_.reject_value("checkpoint",
                            R"(a path under {trial.dir}, such as "last.pth" or "**/last.pth")");
    }
    if (text.find_first_of("{}[]$") != text.npos) {
      section_.reject("checkpoint",
                      "has a placeholder or brackets, and takes only *, ? and **/; write * for "
                      "the part of the name that varies");
    }
  }

  void read_preload() {
    if (!section_.find("preload")) return;
    entry_.preload = section_.texts("preload");
    for (const std::string& name : *entry_.preload) {
      if (!is_module_name(name))
        section_.reject_value("preload", R"(a list of names to import, such as ["torch", "timm"])");
    }
    if (entry_.kind == Entry::Kind::python || entry_.preload->empty()) return;
    if (!runs_python(entry_.command)) {
      section_.reject("preload", R"(needs a command that starts like ["python", "train.py"] or )"
                                 R"(["python", "-m", "train"]; move what comes before python into )"
                                 "trial.wrapper, or remove trial.preload");
    }
  }

  void read_process_options() {
    entry_.wrapper = words("wrapper");
    if (const Value* env = section_.find("env")) add_pairs("env", "", *env, entry_.env);
    for (auto& [name, value] : entry_.env) {
      if (name.empty() || name.find('=') != name.npos)
        section_.reject("env", "has a name that is empty or holds =; correct it");
      value = checked("env", value);
    }
    entry_.cwd =
        checked("cwd", section_.with_braced_variables(section_.text("cwd").value_or("."), base_));
    if (!entry_.cwd.starts_with("{trial.dir}")) entry_.cwd = anchored(entry_.cwd);
    section_.store("cwd", {entry_.cwd});
    if (depends_on_trial(entry_.cwd)) {
      if (!section_.find("inputs") && !base_.empty()) section_.store("inputs", {"."});
      entry_.inputs = section_.path("inputs", base_).value_or("");
    }
    entry_.stop_grace = section_.duration("stop_grace", 10).value();
    entry_.rank_variables = section_.flag("rank_variables", true);
  }

  // The program, and a script that it is given, are found from the config's directory.
  std::vector<std::string> words(const std::string& key) {
    const Value* value = section_.find(key);
    if (!value) return {};
    const auto* alone = as<std::string>(*value);
    const auto* list = as<Value::List>(*value);
    if (!list && (!alone || alone->find(' ') != alone->npos)) {
      section_.reject_value(
          key,
          R"(a list of arguments, such as ["python", "train.py", "--lr", "{lr}"], with each argument as its own string)");
    }
    std::vector<std::string> texts;
    for (const Value& item : list ? *list : Value::List{*value})
      texts.push_back(checked(key, to_plain_text(item)));
    if (texts.empty()) return texts;
    if (texts[0].find('/') != std::string::npos)
      texts[0] = anchored(section_.with_braced_variables(texts[0], base_));
    const std::size_t script = script_position(texts);
    const bool runs_elsewhere = key == "command" && entry_.cwd != anchored(".");
    if (runs_elsewhere && script < texts.size() &&
        section_.reader().is_file(base_ / texts[script])) {
      texts[script] = anchored(texts[script]);
    }
    Value::List stored;
    for (const std::string& text : texts) stored.push_back({text});
    section_.store(key, {stored});
    return texts;
  }

  [[nodiscard]] std::string checked(const std::string& key, const std::string& text) const {
    if (const auto problem = template_problem(text, config_.space)) {
      section_.reject(key,
                      fmt::format("has {}, which {}", first_line(to_toml({text}), 80), *problem));
    }
    return text == "~" || text.starts_with("~/") ? "${HOME}" + text.substr(1) : text;
  }

  [[nodiscard]] std::string anchored(const std::string& path) const {
    if (base_.empty() || path.starts_with("${")) return path;
    const fs::path whole = (literal_template(base_.string()) / fs::path(path)).lexically_normal();
    return whole.has_filename() ? whole : whole.parent_path();
  }

  void add_pairs(const std::string& key, const std::string& prefix, const Value& table,
                 Entry::Pairs& pairs) const {
    if (!as<Value::Table>(table))
      section_.reject_value(key, R"(a table, such as { name = "text" })");
    for (const auto& [name, value] : *as<Value::Table>(table)) {
      if (as<Value::Table>(value)) {
        add_pairs(key, prefix + name + ".", value, pairs);
      } else {
        pairs.emplace_back(prefix + name, to_plain_text(value));
      }
    }
  }

  Section& section_;
  const fs::path& base_;
  Config& config_;
  Entry& entry_;
};

}  // namespace

std::set<std::string> Entry::variable_names() const {
  std::set<std::string> names;
  const auto add = [&](const std::string& text) {
    for (std::string& name : variables_in(text)) names.insert(std::move(name));
  };
  std::ranges::for_each(command, add);
  std::ranges::for_each(wrapper, add);
  std::ranges::for_each(env, add, &Pairs::value_type::second);
  add(cwd);
  return names;
}

std::string Entry::python_name() const {
  return fs::path(module).filename().string() + (function.empty() ? "" : ":" + function);
}

void Entry::use_copied_program() {
  if (code.program_copy.empty()) return;
  if (kind == Kind::plugin) {
    plugin = code.program_copy;
  } else {
    command.front() = literal_template(code.program_copy);
  }
}

std::size_t script_position(const std::vector<std::string>& command) {
  const std::string program = command.empty() ? "" : fs::path(command[0]).filename().string();
  if (program == "torchrun" || program == "accelerate") {
    const auto is_script = [](const std::string& word) { return word.ends_with(".py"); };
    return std::ranges::find_if(command, is_script) - command.begin();
  }
  std::size_t position = 1;
  while (position < command.size() && command[position].size() == 2 && command[position][0] == '-')
    ++position;
  return position;
}

void read_entry(Section& section, const fs::path& base, Config& config) {
  EntryReader(section, base, config).read();
}

}  // namespace hpsweep

#include "launcher/system/tracer/context.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace hpsweep::tracing {
namespace {

// With this model, they need no function of the loader.
[[gnu::tls_model("initial-exec")]] constinit thread_local char* const* threads_variables = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool thread_has_told = false;

bool holds_any(Text path, std::initializer_list<Text> parts) {
  return std::ranges::any_of(parts, [&](Text part) { return path.find(part) != path.npos; });
}

}  // namespace

// Not by getenv, which bash replaces with a function that is not ready while bash starts.
Text variable(Text name) {
  char* const* entry = threads_variables != nullptr ? threads_variables : ::environ;
  for (; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name.data(), name.size()) == 0 && (*entry)[name.size()] == '=')
      return *entry + name.size() + 1;
  }
  return {};
}

Context::Context() : left_alone(variable(project_variable)), log(variable(log_variable)) {
  for (Text* field : {&root, &real_root, &copy, &claims})
    *field = take_field(left_alone, separator);
  Text run = variable(run_variable);
  for (Text* field : {&trial, &own_folder, &inputs}) *field = take_field(run, separator);
}

std::optional<Text> Context::name_of(const Path& file) const {
  const Text path = file.text();
  if (root.empty() || path.empty() || is_left_alone(path) || is_joblib_cache(path))
    return std::nullopt;
  const Text name = below(path, real_root).value_or(below(path, root).value_or(path));
  if (name.starts_with('.') ||
      holds_any(name, {"/.", "lib/python3", "lib64/python3", "-packages/"}))
    return std::nullopt;
  return name;
}

// From a trial's own folder, ../out leads into the sweep's directory, and is the same for all.
std::optional<Text> Context::shared_name_of(const Path& file, Text path) const {
  if (own_folder.empty() || !is_left_alone(file.text())) return name_of(file);
  Path above{own_folder};
  above.leave_folder();
  const bool is_beside = path.starts_with("..") || below(file.text(), above.text());
  if (!is_beside || below(file.text(), own_folder) || is_joblib_cache(file.text()))
    return std::nullopt;
  return file.text();
}

bool Context::is_left_alone(Text path) const {
  for (Text rest = left_alone; !rest.empty();) {
    if (below(path, take_field(rest, separator))) return true;
  }
  return false;
}

void Context::tell(Event event, Text detail, Text name) const {
  const char kind = static_cast<char>(event);
  const Path record{Text(&kind, 1), detail, "\t", name, Text("\0", 1)};
  RawFile(Path{log}, O_WRONLY | O_APPEND).write(record.text());
  thread_has_told = true;
}

bool is_traced() { return !variable(project_variable).empty(); }

bool has_own_folder() { return variable(run_variable).find(separator) != Text::npos; }

NameSet::Added NameSet::add(Text name) {
  const std::uint64_t key = Digest().add(name).value();
  for (std::size_t at = key % slots_.size();; at = (at + 1) % slots_.size()) {
    std::uint64_t held = slots_[at];
    if (held == 0 && size_ >= most_names) return Added::no_room;
    if (held == 0 && slots_[at].compare_exchange_strong(held, key)) {
      ++size_;
      return Added::now;
    }
    if (held == key) return Added::before;
  }
}

bool NameSet::has(Text name) const {
  const std::uint64_t key = Digest().add(name).value();
  std::size_t at = key % slots_.size();
  while (slots_[at] != 0 && slots_[at] != key) at = (at + 1) % slots_.size();
  return slots_[at] == key;
}

}  // namespace hpsweep::tracing

bool hpsweep_trace_thread(char* const* variables) {
  hpsweep::tracing::threads_variables = variables;
  return std::exchange(hpsweep::tracing::thread_has_told, false);
}

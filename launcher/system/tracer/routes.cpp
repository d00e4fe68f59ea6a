#include "launcher/system/tracer/routes.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

#include "launcher/system/file_events.hpp"
#include "launcher/system/tracer/claims.hpp"
#include "launcher/system/tracer/context.hpp"

namespace hpsweep::tracing {
namespace {

constinit NameSet names_written, settings_read, borrowed;

// A folder, or a script such as bin/train.
bool has_no_suffix(Text path) { return last_part(path).find('.') == Text::npos; }

bool is_cache(Text path) { return path.find("cache") != path.npos; }

bool is_code(Text path) { return is_source(path) || is_settings(path); }

// Settings that a trial has written are a result. A source file that it has written is its own, but
// for every other trial that is an edit like any other.
bool is_output(const Context& context, Text name) {
  if (names_written.has(name)) return true;
  Claim claim(context, name);
  const Text holder = claim.holder();
  return !holder.empty() && (!is_source(name) || holder == context.trial);
}

void tell_of_reading(const Context& context, Text name, const Path& file) {
  // A data set may consist of JSON files, and settings are read before it.
  constexpr int most_json_files = 200;
  static std::atomic<std::int64_t> json_files = 0;
  if (name.ends_with(".json") && json_files++ >= most_json_files) return;
  const auto status = status_of(file);
  if (!status || !S_ISREG(status->st_mode)) return;
  if (is_settings(name) && status->st_size > largest_settings_bytes) return;
  const RawFile source(file, O_RDONLY);
  if (!source.is_open()) return;
  Digest digest;
  std::array<char, 4096> block;
  for (Text bytes; !(bytes = source.read(block)).empty();) digest.add(bytes);
  context.tell(Event::read, digest.text().data(), name);
}

// Turns `file` into its copy, if it is code that the snapshot has. Outside the project, only
// Python's modules count, and what the trial finds by a relative path.
bool route_code(const Context& context, Path& file, Look look, bool is_relative) {
  const auto name = context.name_of(file);
  if (!name || name->empty()) return false;
  const bool is_outside = name->starts_with('/');
  if (is_outside && (is_cache(*name) || (!is_relative && !name->ends_with(".py")))) return false;
  const Path copy{context.copy, "/", *name};
  auto copied =
      is_outside || context.copy.empty() ? std::nullopt : status_of(copy, AT_SYMLINK_NOFOLLOW);
  if (copied && S_ISLNK(copied->st_mode)) copied.reset();
  if (copied && S_ISDIR(copied->st_mode)) {
    if (status_of(file)) return false;
  } else {
    if (!copied && (look == Look::status || !is_code(*name))) return false;
    if (look == Look::content && is_settings(*name)) settings_read.add(*name);
    if (is_output(context, *name)) return false;
    if (look == Look::content) tell_of_reading(context, *name, copied ? copy : file);
  }
  if (copied) file.assign({copy.text()});
  return copied.has_value();
}

// Python reads a/__pycache__/b.cpython-312.pyc in place of a/b.py.
void note_compiled_module(const Context& context, Path& file) {
  if (!context.name_of(file)) return;
  Text name = last_part(file.text());
  const Path module{take_field(name, '.'), ".py"};
  file.leave_folder();
  if (last_part(file.text()) == "__pycache__") file.leave_folder();
  file.follow(module.text());
  route_code(context, file, Look::content, false);
}

// Where a relative path would lead if the trial ran in trial.inputs, and not in its own folder.
bool find_input(const Context& context, int folder, Text path, Path& input) {
  if (context.inputs.empty() || path.starts_with('/') || folder != AT_FDCWD) return false;
  Path here;
  here.locate(AT_FDCWD, "");
  const auto inside = below(here.text(), context.own_folder);
  if (!inside) return false;
  input.assign({context.inputs});
  input.follow(*inside);
  input.follow(path);
  return true;
}

bool is_input(const Context& context, const Path& input) {
  const auto name = context.name_of(input);
  if (name && !Claim(context, *name).holder().empty()) return false;  // It is some trial's output.
  Path copy{input.text()};
  return status_of(input) || route_code(context, copy, Look::status, true);
}

// Turns `file` into the input of that name, if the trial's own folder lacks it. A folder is made
// there instead, so that what the trial writes into it or deletes from it is the trial's own.
bool route_input(const Context& context, int folder, Text path, Look look, Path& file) {
  Path input;
  if (!find_input(context, folder, path, input) || status_of(file) || !is_input(context, input))
    return false;
  const auto inside = below(file.text(), context.own_folder);
  if (inside && is_folder(input)) {
    make_folders(file.text());
    return false;
  }
  if (inside && look == Look::content && borrowed.add(*inside) == NameSet::Added::now)
    context.tell(Event::borrowed, "", *inside);
  file.assign({input.text()});
  return true;
}

void make_folder_of_input(const Context& context, int folder, Text path, const Path& file) {
  Path input, own{file.text()};
  if (!find_input(context, folder, path, input)) return;
  input.leave_folder();
  own.leave_folder();
  if (below(own.text(), context.own_folder) && !status_of(own) && is_folder(input))
    make_folders(own.text());
}

// Outside the project, libraries keep temporary files and caches that any trial may replace.
bool is_scratch(Text name, bool is_relative) {
  if (name.find("__pycache__/") != name.npos || name.ends_with(".lock")) return true;
  if (!name.starts_with('/') || is_relative) return false;
  constexpr std::array<Text, 6> folders{"/dev", "/proc", "/run", "/sys", "/tmp", "/var"};
  return is_cache(name) ||
         std::ranges::any_of(folders, [&](Text it) { return below(name, it).has_value(); });
}

}  // namespace

const char* route_reading(int folder, const char* path, Look look, Path& room) {
  const Text text = path != nullptr ? path : "";
  if (text.empty()) return path;
  // Python looks at an extension module before it loads it.
  if (look == Look::status && text.ends_with(".so")) before_loading(folder, path);
  const bool is_relative = !text.starts_with('/');
  const bool is_compiled = look == Look::content && text.ends_with(".pyc");
  const bool may_be_code = is_code(text) || has_no_suffix(text);
  if (!is_compiled && !may_be_code && !(is_relative && has_own_folder())) return path;
  if (!is_traced()) return path;

  const Context context;
  room.locate(folder, text);
  if (is_compiled) {
    note_compiled_module(context, room);
    return path;
  }
  const bool is_borrowed = route_input(context, folder, text, look, room);
  const bool is_copied = may_be_code && route_code(context, room, look, is_relative);
  return is_borrowed || is_copied ? room.c_str() : path;
}

void before_loading(int folder, const char* path) {
  if (!is_traced()) return;
  const Context context;
  Path file;
  file.locate(folder, path != nullptr ? path : "");
  const auto name = context.name_of(file);
  if (!name || name->starts_with('/') || is_code(*name) || last_part(*name).starts_with("python"))
    return;
  const bool is_copied_script = !context.copy.empty() && status_of(Path{context.copy, "/", *name});
  if (!is_copied_script && !is_output(context, *name)) tell_of_reading(context, *name, file);
}

void before_writing(int folder, const char* path, Write write) {
  if (!is_traced()) return;
  const Text text = path != nullptr ? path : "";
  const Context context;
  Path file;
  file.locate(folder, text);
  if (write != Write::remove) make_folder_of_input(context, folder, text, file);
  // Appending loses nothing, and neither does a database that changes a file in place.
  if (text.empty() || (write == Write::change && !is_code(text))) return;
  const auto name = context.name_of(file);
  if (!name) return;
  if (context.trial.empty() || is_scratch(*name, !text.starts_with('/'))) {
    if (is_code(*name)) names_written.add(*name);
    return;
  }
  Claim claim(context, *name);
  if (write == Write::remove && !is_code(*name) && claim.holder().empty()) return;
  const NameSet::Added added = names_written.add(*name);
  if (added == NameSet::Added::no_room) return;  // As when a data set is unpacked.
  if (added == NameSet::Added::before && claim.holder() == context.trial) return;
  if (claim.take_if_free()) return context.tell(Event::wrote, "", *name);

  // A trial that has read a file of results and writes it back is adding to it.
  const bool loses_content = write != Write::change && !settings_read.has(*name);
  if (write == Write::replace && added == NameSet::Added::now) claim.await_content(file);
  const Text kept = loses_content ? claim.keep_content(file) : "";
  claim.take();
  context.tell(Event::wrote, kept, *name);
}

bool find_twin(const char* path, Path& twin) {
  if (!is_traced()) return false;
  const Context context;
  if (find_input(context, AT_FDCWD, path, twin)) return true;
  Path folder;
  folder.locate(AT_FDCWD, path);
  const auto name = context.name_of(folder);
  if (!name || name->starts_with('/') || context.copy.empty()) return false;
  twin.assign({context.copy, "/", *name});
  return true;
}

bool is_only_in_twin(const Path& folder, Text entry) {
  const Path path{folder.text(), "/", entry};
  if (status_of(path)) return false;
  const Context context;
  Path file;
  if (find_input(context, AT_FDCWD, path.text(), file)) return is_input(context, file);
  file.locate(AT_FDCWD, path.text());
  return route_code(context, file, Look::status, true);
}

}  // namespace hpsweep::tracing

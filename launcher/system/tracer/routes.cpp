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

// Held once the trial has deleted an input, which then stays in trial.inputs for the others.
Claim deletion_of(const Context& context, const Path& file) {
  return {context, Path{"deleted ", file.text()}.text()};
}

// Whether `input` stands in for `file`. What some trial has written is no input, but the snapshot
// may have the settings as they were before, and then `input` is turned into that copy.
bool is_input(const Context& context, Path& input, const Path& file) {
  const auto name = context.name_of(input);
  if (name && !Claim(context, *name).holder().empty()) {
    if (!is_settings(*name) || context.copy.empty()) return false;
    input.assign({Path{context.copy, "/", *name}.text()});
  }
  Path copy{input.text()};
  return (status_of(input) || route_code(context, copy, Look::status, true)) &&
         deletion_of(context, file).holder().empty();
}

// Turns `file` into the input of that name, if the trial's own folder lacks it. A folder is made
// there instead, so that what the trial writes into it or deletes from it is the trial's own.
bool route_input(const Context& context, int folder, Text path, Look look, Path& file) {
  Path input;
  if (!find_input(context, folder, path, input) || status_of(file) ||
      !is_input(context, input, file))
    return false;
  const auto inside = below(file.text(), context.own_folder);
  if (inside && is_folder(input)) {
    make_folders(file.text());
    return false;
  }
  if (inside && look == Look::content && !is_joblib_cache(file.text()) &&
      borrowed.add(*inside) == NameSet::Added::now)
    context.tell(Event::borrowed, "", *inside);
  file.assign({input.text()});
  return true;
}

// The trial may have been told that the file's folder exists, since the inputs or the snapshot have
// it.
void make_folder_of(const Context& context, int folder, Text path, const Path& file) {
  Path twin, own{file.text()};
  own.leave_folder();
  if (find_input(context, folder, path, twin)) {
    if (!below(own.text(), context.own_folder)) return;
    twin.leave_folder();
  } else {
    const auto name = context.name_of(own);
    if (!name || name->starts_with('/') || context.copy.empty()) return;
    twin.assign({context.copy, "/", *name});
  }
  if (!status_of(own) && is_folder(twin)) make_folders(own.text());
}

// np.memmap and HDF5 open a data set for writing though they only read it.
bool is_too_large_to_copy(const Path& input) {
  constexpr std::int64_t most_bytes = 64 << 20;
  const auto status = status_of(input);
  return status && status->st_size > most_bytes;
}

// Gives the trial a copy of its own of an input that it is about to change, move or delete.
void adopt_input(const Context& context, int folder, Text path, const Path& file, Write write) {
  Path input;
  const auto inside = below(file.text(), context.own_folder);
  if (!inside || !find_input(context, folder, path, input) || !is_input(context, input, file))
    return;
  route_code(context, input, Look::status, true);
  const auto status = status_of(input);
  if (!status || !S_ISREG(status->st_mode)) return;
  if (write == Write::change && is_too_large_to_copy(input)) return;
  make_folder_of(context, folder, path, file);
  const RawFile own(file, O_WRONLY | O_CREAT | O_EXCL, (status->st_mode & 0777) | 0600);
  if (own.is_open() && write != Write::remove && !own.copy_from(RawFile(input, O_RDONLY)))
    ::syscall(SYS_unlinkat, AT_FDCWD, file.c_str(), 0);
  if (write != Write::change) {
    static_cast<void>(deletion_of(context, file).take_if_free());
  } else if (own.is_open()) {
    context.tell(Event::adopted, "", *inside);
  }
}

// Outside the project, libraries keep temporary files and caches that any trial may replace.
bool is_scratch(Text name, bool is_relative) {
  if (name.find("__pycache__/") != name.npos || name.ends_with(".lock")) return true;
  if (!name.starts_with('/') || is_relative) return false;
  constexpr std::array<Text, 6> folders{"/dev", "/proc", "/run", "/sys", "/tmp", "/var"};
  return is_cache(name) ||
         std::ranges::any_of(folders, [&](Text it) { return below(name, it).has_value(); });
}

// A look at a claim is a call to the shared file system, so a data set is not followed to its end.
// Only the rank knows what the trial's other processes have written.
void check_reading(int folder, Text path) {
  constexpr int most_data_files = 200;
  static std::atomic<std::int64_t> data_files = 0;
  const Context context;
  if (context.trial.empty()) return;
  Path file;
  file.locate(folder, path);
  const auto name = context.shared_name_of(file, path);
  if (!name || is_scratch(*name, !path.starts_with('/'))) return;
  if (!names_written.has(*name) && data_files++ >= most_data_files) return;
  Claim claim(context, *name);
  const Text holder = claim.holder();
  if (holder.empty() || holder == context.trial) return;
  const auto is_own = claim.has_own_content(file);
  if (is_own == false) context.tell(Event::read_replaced, holder, *name);
  if (!is_own && is_settings(*name)) context.tell(Event::read_others, holder, *name);
}

}  // namespace

const char* route_reading(int folder, const char* path, Look look, Path& room) {
  const Text text = path != nullptr ? path : "";
  if (text.empty()) return path;
  // Python looks at an extension module before it loads it.
  if (look == Look::status && text.ends_with(".so")) before_loading(folder, path);
  if (look == Look::content && is_traced()) check_reading(folder, text);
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

void tell_if_leftover(int folder, const char* path) {
  // Of the variable, since one process may serve several runs, and each is told of only once.
  static std::atomic<std::uint64_t> told = 0;
  Text fields = variable(leftovers_variable);
  if (fields.empty() || path == nullptr) return;
  const std::uint64_t digest = Digest().add(fields).value();
  if (told == digest) return;
  std::int64_t newest = 0;
  for (const char digit : take_field(fields, separator)) newest = 10 * newest + (digit - '0');
  Path file;
  file.locate(folder, path);
  bool is_inside = false;
  while (!is_inside && !fields.empty())
    is_inside = below(file.text(), take_field(fields, separator)).has_value();
  const auto status = is_inside ? status_of(file) : std::nullopt;
  if (!status || !S_ISREG(status->st_mode) || status->st_size == 0 || written_at(*status) > newest)
    return;
  told = digest;
  Context().tell(Event::read_leftover, "", "");
}

const char* route_to_input(const char* path, Path& room) {
  if (path == nullptr || *path == '\0' || *path == '/' || !has_own_folder()) return path;
  room.locate(AT_FDCWD, path);
  return route_input(Context(), AT_FDCWD, path, Look::status, room) ? room.c_str() : path;
}

const char* route_changing(const char* path, Path& room) {
  const char* input = route_to_input(path, room);
  return input != path && is_too_large_to_copy(room) ? input : path;
}

void before_making_folder(int folder, const char* path) {
  if (path == nullptr || !is_traced()) return;
  Path file;
  file.locate(folder, path);
  make_folder_of(Context(), folder, path, file);
}

void before_renaming(int from_folder, const char* from, int folder, const char* to) {
  if (from == nullptr || to == nullptr) return;
  before_writing(from_folder, from, Write::move);
  // A log that all trials append to is rotated to names such as train.log.1.
  const Text name = last_part(to);
  const bool is_rotation = last_part(from).find(".log") != Text::npos &&
                           name.find(".log.") != Text::npos && name.back() >= '0' &&
                           name.back() <= '9';
  if (!is_rotation) before_writing(folder, to, Write::replace);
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
  const bool goes_away = write == Write::remove || write == Write::move;
  if (!goes_away) make_folder_of(context, folder, text, file);
  if (goes_away || write == Write::change) adopt_input(context, folder, text, file, write);
  // Appending loses nothing, and neither does a database that changes a file in place.
  if (text.empty() || (write == Write::change && !is_code(text))) return;
  const auto name = context.shared_name_of(file, text);
  if (!name) return;
  if (context.trial.empty() || is_scratch(*name, !text.starts_with('/'))) {
    if (is_code(*name)) names_written.add(*name);
    return;
  }
  Claim claim(context, *name);
  if (goes_away && !is_code(*name) && claim.holder().empty()) return;
  const NameSet::Added added = names_written.add(*name);
  if (added == NameSet::Added::no_room) return;  // As when a data set is unpacked.
  if (added == NameSet::Added::before && claim.holder() == context.trial) return;
  // A trial that has read a file of results and writes it back is adding to it.
  const bool is_edit = write == Write::change || settings_read.has(*name);
  const Event event = is_edit ? Event::edited : Event::wrote;
  if (claim.take_if_free()) return context.tell(event, "", *name);

  if (write == Write::replace && added == NameSet::Added::now) claim.await_content(file);
  if (is_edit && write != Write::change && claim.is_of_running_trial())
    claim.keep_content(file, edited_mark);
  const Text kept = is_edit ? "" : claim.keep_content(file);
  claim.take();
  context.tell(event, kept, *name);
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
  Path file, input;
  file.locate(AT_FDCWD, path.text());
  if (find_input(context, AT_FDCWD, path.text(), input)) return is_input(context, input, file);
  return route_code(context, file, Look::status, true);
}

}  // namespace hpsweep::tracing

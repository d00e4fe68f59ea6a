#include "launcher/system/tracer/launch.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "launcher/system/file_events.hpp"
#include "launcher/system/save_events.hpp"
#include "launcher/system/tracer/routes.hpp"

namespace hpsweep::tracing {
namespace {

constexpr Text preload_variable = "LD_PRELOAD", library_name = "/file-tracer.so";
constexpr std::array<Text, 7> needed{project_variable,   log_variable,   run_variable,
                                     leftovers_variable, saves_variable, "ASAN_OPTIONS",
                                     preload_variable};

// As the process got them, since env -i clears its own variables before it starts a program.
constinit std::array<const char*, needed.size() + 1> at_start{};

std::size_t count_of(const char* const* list) {
  std::size_t count = 0;
  while (list != nullptr && list[count] != nullptr) ++count;
  return count;
}

const char* assignment_of(Text name, const char* const* list) {
  for (; list != nullptr && *list != nullptr; ++list) {
    if (Text text = *list; take_field(text, '=') == name) return *list;
  }
  return nullptr;
}

[[gnu::constructor]] void remember_variables() {
  std::size_t count = 0;
  for (const Text name : needed) {
    if (const char* assignment = assignment_of(name, ::environ)) at_start[count++] = assignment;
  }
}

Text library_in(const char* preload) {
  Text rest = preload != nullptr ? preload : "";
  take_field(rest, '=');
  while (!rest.empty()) {
    if (const Text library = take_field(rest, ':'); library.ends_with(library_name)) return library;
  }
  return {};
}

}  // namespace

std::size_t Launch::room_for(char* const* arguments, char* const* variables) {
  return count_of(arguments) + 1 + count_of(variables) + needed.size() + 1;
}

Launch::Launch(const char* path, char* const* given_arguments, char* const* given_variables,
               const char** room)
    : program(path), arguments(given_arguments), variables(given_variables) {
  if (path == nullptr) return;
  if (Text(path).find('/') != Text::npos) {
    program = route_to_input(path, program_);
    before_loading(AT_FDCWD, program);
  }
  if (last_part(path).starts_with("python")) find_script(room);
  restore_tracer(room + count_of(arguments) + 1);
}

// Python makes its script's path absolute, and looks for modules beside it.
void Launch::find_script(const char** room) {
  const std::size_t count = count_of(arguments);
  for (std::size_t i = 1; i < count; ++i) {
    const Text word = arguments[i];
    if (word.starts_with('-') && ends_with_any(word, {"m", "c"})) return;
    if (!word.ends_with(".py")) continue;
    std::copy_n(arguments, count + 1, room);
    room[i] = route_to_input(arguments[i], script_);
    arguments = const_cast<char* const*>(room);
    return;
  }
}

void Launch::restore_tracer(const char** room) {
  const Text library = library_in(assignment_of(preload_variable, at_start.data()));
  if (library.empty()) return;
  const char* preload = assignment_of(preload_variable, variables);
  // To take away LD_PRELOAD alone is to ask for a program without the tracer.
  if (assignment_of(project_variable, variables) != nullptr &&
      (preload == nullptr || !library_in(preload).empty()))
    return;
  const char** end = std::remove_copy(variables, variables + count_of(variables), room, preload);
  for (const Text name : needed) {
    if (name == preload_variable || assignment_of(name, variables) != nullptr) continue;
    const char* now = assignment_of(name, ::environ);
    if (const char* it = now != nullptr ? now : assignment_of(name, at_start.data())) *end++ = it;
  }
  preload_.assign(
      {preload != nullptr ? preload : preload_variable, preload != nullptr ? ":" : "=", library});
  *end++ = preload_.c_str();
  *end = nullptr;
  variables = const_cast<char* const*>(room);
}

}  // namespace hpsweep::tracing

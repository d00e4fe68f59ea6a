#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

// What a rank and the file tracer agree on. The tracer is a library that is loaded into every
// process of a trial. It has no C++ runtime, so nothing here may allocate or throw.
//
// A file's *name* is its path from the project's folder, or its absolute path if it lies outside.
namespace hpsweep::tracing {

// Each variable holds fields with this character between them.
constexpr char separator = '\x1f';
// The project's folder, the same without symbolic links, its copy, the folder of claims, and then
// the paths that are to be left alone.
constexpr const char* project_variable = "HPSWEEP_TRACER";
// The file to which the events go.
constexpr const char* log_variable = "HPSWEEP_TRACER_LOG";
// The trial. If it has a working directory of its own, then also that folder and trial.inputs.
constexpr const char* run_variable = "HPSWEEP_TRACER_RUN";
// Only for a run that may continue by itself: when an earlier run last wrote a file in the trial's
// directory, in nanoseconds, and then each path of that directory.
constexpr const char* leftovers_variable = "HPSWEEP_TRACER_LEFTOVERS";

// An event is its kind, a detail, a tab, a name and a NUL.
enum class Event : char {
  read = 'r',     // Code was read. The detail is its digest.
  wrote = 'w',    // The detail is the claim of the trial whose content was kept, if any was.
  adopted = 'a',  // The trial has got its own copy of an input, to change it.
  edited = 'e',   // Settings were read and written back.
  // A file was read that another trial has written last. The detail is that trial. For the second
  // kind, the tracer has no copy of what the reader itself may have written there.
  read_replaced = 'x',
  read_others = 'o',
  borrowed = 'b',      // A file was read from trial.inputs. The name starts from there.
  read_leftover = 'l'  // A file was read that an earlier run has left in the trial's directory.
};

// A claim is a file that is named by the digest of a file's name, and holds the number of the trial
// that last wrote that file. Once that run has ended, the number has this after it. Before another
// trial replaces the file, the tracer keeps its content as <claim>.<trial>.
constexpr std::string_view ended_mark = " ended";
// The copy has this after its name if the other trial has only edited the file. It then just serves
// to tell whether its own trial still reads what it wrote.
constexpr std::string_view edited_mark = ".edited";

// A larger file of settings is data.
constexpr std::int64_t largest_settings_bytes = 1 << 20;
// More are a data set, which would swamp the ledger. Settings are read before it.
constexpr int most_json_files = 200;

constexpr std::int64_t written_at(const struct stat& status) {
  return std::int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec;
}

// FNV-1a.
class Digest {
 public:
  constexpr Digest& add(std::string_view bytes) {
    for (const char byte : bytes)
      value_ = (value_ ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    return *this;
  }
  [[nodiscard]] constexpr std::uint64_t value() const { return value_; }
  // With a NUL at its end.
  [[nodiscard]] constexpr std::array<char, 17> text() const {
    std::array<char, 17> digits{};
    for (int i = 0; i < 16; ++i) digits[i] = "0123456789abcdef"[value_ >> (60 - 4 * i) & 15];
    return digits;
  }

 private:
  std::uint64_t value_ = 0xcbf29ce484222325;
};

constexpr bool ends_with_any(std::string_view path, std::initializer_list<std::string_view> ends) {
  return std::ranges::any_of(ends, [&](std::string_view end) { return path.ends_with(end); });
}

// joblib keeps a function's source, and each result in a folder that is named by a hash.
constexpr bool is_joblib_cache(std::string_view path) {
  constexpr std::size_t hash_size = 32;
  const std::size_t slash = path.rfind('/');
  if (slash == path.npos) return false;
  const std::string_view name(path.data() + slash + 1, path.size() - slash - 1);
  if (name.starts_with("func_code.py")) return true;
  return (name.starts_with("metadata.json") || name.starts_with("output.pkl")) &&
         slash > hash_size &&
         path.find_last_not_of("0123456789abcdef", slash - 1) == slash - hash_size - 1;
}

constexpr bool is_source(std::string_view path) {
  return ends_with_any(path, {".py", ".sh", ".bash", ".jl", ".R", ".lua", ".pl", ".cu"});
}

constexpr bool is_settings(std::string_view path) {
  return ends_with_any(
      path, {".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet"});
}

}  // namespace hpsweep::tracing

// hpsweep's own program is linked with the tracer, for the plugins that run inside it. This has the
// calling thread traced by these variables, in the form of `environ`, or no longer if they are
// null. Returns whether the thread has had an event since the last call.
extern "C" [[gnu::visibility("default")]] bool hpsweep_trace_thread(char* const* variables);

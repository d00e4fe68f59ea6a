#include "launcher/code/tracer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/base/text.hpp"
#include "launcher/code/ledger.hpp"
#include "launcher/code/project.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/installation.hpp"

namespace hpsweep {
namespace {

std::string tracer_library() { return module_directory() / "file-tracer.so"; }

// A file in memory, which needs no cleaning up and never makes a trial wait.
const File& event_log() {
  static const File log = [] {
    const int descriptor = ::memfd_create("hpsweep-files", MFD_CLOEXEC);
    if (descriptor < 0) fail_on_file("make", "a file in memory", errno);
    return File(descriptor, "the tracer's events");
  }();
  return log;
}

std::string without_links(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  return error ? path : real;
}

std::string as_fields(const std::vector<std::string>& fields) {
  return join(fields, {&tracing::separator, 1});
}

std::vector<fs::path> own_paths(const Config& config) {
  const LaunchCode& code = config.trial.entry.code;
  std::vector<fs::path> paths{module_directory(), module_directory() / "python", code.config_file,
                              fs::path(code.copy).parent_path()};
  if (!is_within(code.root, config.directory)) {
    paths.push_back(config.directory);
    return paths;
  }
  for (const char* name : layout::replaced) paths.push_back(config.directory / name);
  for (const char* name : layout::filled) paths.push_back(config.directory / name);
  return paths;
}

std::string traced_project(const Config& config) {
  const LaunchCode& code = config.trial.entry.code;
  std::vector<std::string> fields{code.root, without_links(code.root), code.copy,
                                  claims_folder(config.directory)};
  for (const fs::path& path : own_paths(config)) {
    if (path.empty()) continue;
    fields.push_back(path);
    if (std::string real = without_links(path); real != path) fields.push_back(std::move(real));
  }
  return as_fields(fields);
}

std::string event_log_path() {
  return fmt::format("/proc/{}/fd/{}", ::getpid(), event_log().descriptor());
}

}  // namespace

ThreadTrace::ThreadTrace(const Config& config)
    : assignments_{fmt::format("{}={}", tracing::project_variable, traced_project(config)),
                   fmt::format("{}={}", tracing::log_variable, event_log_path())} {}

void ThreadTrace::begin(TrialId trial) {
  assignments_.back() = fmt::format("{}={}", tracing::run_variable, trial);
  std::ranges::transform(assignments_, variables_.begin(), [](auto& it) { return it.data(); });
  resume();
}

void ThreadTrace::resume() { hpsweep_trace_thread(variables_.data()); }

bool can_preload_tracer() { return tracer_library().find_first_of(" :") == std::string::npos; }

void add_tracer(const Config& config, Variables& variables) {
  if (!can_preload_tracer()) return;
  variables[tracing::project_variable] = traced_project(config);
  variables[tracing::log_variable] = event_log_path();
  const auto append = [&](const char* name, const std::string& text) {
    std::string& value = variables[name];
    value += (value.empty() ? "" : ":") + text;
  };
  append("LD_PRELOAD", tracer_library());
  // A program with AddressSanitizer refuses to start if any library is loaded before that.
  append("ASAN_OPTIONS", "verify_asan_link_order=0");
}

std::string traced_run(const Entry& entry, TrialId trial, const fs::path& own_folder) {
  if (own_folder.empty() || entry.inputs.empty()) return std::to_string(trial);
  return as_fields({std::to_string(trial), without_links(own_folder), without_links(entry.inputs)});
}

std::string traced_leftovers(const fs::path& directory) {
  std::int64_t newest = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    struct stat status{};
    if (::stat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode))
      newest = std::max(newest, tracing::written_at(status));
  }
  return newest > 0 ? as_fields({std::to_string(newest), directory, without_links(directory)}) : "";
}

std::vector<FileEvent> take_file_events() {
  static std::uint64_t taken = 0;
  const File& log = event_log();
  const std::uint64_t size = log.size();
  if (size == taken) return {};
  const std::string text = log.read(taken, size - taken);
  auto records = split(text, '\0');
  taken += text.size() - records.back().size();
  records.pop_back();
  ::fallocate(log.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              static_cast<off_t>(taken));
  std::vector<FileEvent> events;
  for (const std::string_view record : records) {
    const std::size_t tab = record.find('\t');
    if (tab == record.npos) continue;
    events.push_back({static_cast<tracing::Event>(record.front()),
                      std::string(record.substr(1, tab - 1)), std::string(record.substr(tab + 1))});
  }
  return events;
}

}  // namespace hpsweep

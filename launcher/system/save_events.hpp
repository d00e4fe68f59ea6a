#pragma once

#include <algorithm>
#include <cstddef>
#include <ctime>
#include <string_view>

// What a rank and the file tracer agree on for trial.checkpoint. As in file_events.hpp, nothing
// here may allocate or throw.
//
// Before a call on a file of the checkpoint, the tracer connects to the rank and sends a record. It
// makes the call once the rank has answered with a byte or has closed the socket, and then hangs
// up.
namespace hpsweep::tracing {

// Its fields are the socket's name, the pattern, the checkpoint that the run resumes from, the
// trial's directory, and the same without symbolic links.
constexpr const char* saves_variable = "HPSWEEP_TRACER_SAVES";

// A record is a SaveHeader and then the process's RANK, its WORLD_SIZE and the path from the
// trial's directory, with tracing::separator between them.
enum class Access : char {
  read = 'r',        // The checkpoint that the run resumes from.
  read_other = 'o',  // Another file in the directory of a run that resumes.
  create = 'c',      // Or empty.
  change = 'a',
  arrive = 'n',  // By a rename or a link.
  leave = 'm',   // By a rename. It is told of any path, since a folder may hold the checkpoint.
  remove = 'd'
};

struct SaveHeader {
  Access access;
  timespec time;  // By CLOCK_MONOTONIC.
};

// How many characters of `path` name the checkpoint in which it lies, or 0 if it lies in none. As
// in a shell, * and ? stand for characters of one name, **/ for any folders, and none of them for
// the dot that begins a hidden name.
constexpr std::size_t checkpoint_length(std::string_view pattern, std::string_view path,
                                        std::size_t at = 0) {
  for (; !pattern.empty(); pattern.remove_prefix(1), ++at) {
    const bool is_wild = pattern[0] == '*' || pattern[0] == '?';
    const bool begins_name = at == 0 || path[at - 1] == '/';
    if (begins_name && pattern.starts_with("**/")) {
      std::string_view rest = pattern;
      rest.remove_prefix(3);
      if (const std::size_t length = checkpoint_length(rest, path, at)) return length;
      const std::size_t slash = path.find('/', at);
      return slash == path.npos || path[at] == '.' ? 0
                                                   : checkpoint_length(pattern, path, slash + 1);
    }
    if (is_wild && begins_name && at < path.size() && path[at] == '.') return 0;
    if (pattern[0] == '*') {
      pattern.remove_prefix(1);
      for (const std::size_t end = std::min(path.find('/', at), path.size()); at <= end; ++at) {
        if (const std::size_t length = checkpoint_length(pattern, path, at)) return length;
      }
      return 0;
    }
    if (at == path.size() || (is_wild ? path[at] == '/' : path[at] != pattern[0])) return 0;
  }
  return at == path.size() || path[at] == '/' ? at : 0;
}
static_assert(checkpoint_length("**/last.pt", "last.pt") == 7);
static_assert(checkpoint_length("**/last.pt", "a/b/last.pt") == 11);
static_assert(checkpoint_length("**/last.pt", "a/not-last.pt") == 0);
static_assert(checkpoint_length("step-*", "step-10/rank0.pt") == 7);
static_assert(checkpoint_length("*.p?", "a/b.pt") == 0 && checkpoint_length("*", ".kept") == 0);

}  // namespace hpsweep::tracing

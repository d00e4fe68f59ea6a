#pragma once

#include "launcher/system/tracer/path.hpp"

// What the tracer does before a call on a file. `folder` and `path` are as for openat.
namespace hpsweep::tracing {

enum class Look { status, content };
// The path to use: the snapshot's copy for code, the file in trial.inputs for one that the trial's
// own folder lacks, and otherwise `path` itself. It may lie in `room`.
const char* route_reading(int folder, const char* path, Look look, Path& room);

// The same, but never the snapshot's copy of a file that the trial's working directory has.
const char* route_to_input(const char* path, Path& room);

// For a change in place: the input itself, if that is too large for each trial to get a copy.
const char* route_changing(const char* path, Path& room);

// For a read. Tells the rank if an earlier run has left the file in the trial's directory.
void tell_if_leftover(int folder, const char* path);

// For a compiled program or library, which the kernel or the loader reads unseen.
void before_loading(int folder, const char* path);

enum class Write { replace, replace_and_read, change, move, remove };
// Claims the file, after keeping what another trial has left in it.
void before_writing(int folder, const char* path, Write write);
void before_renaming(int from_folder, const char* from, int folder, const char* to);
void before_making_folder(int folder, const char* path);

// Sets `twin` to the folder from which reads in this one may be served. Returns false if none is.
bool find_twin(const char* path, Path& twin);
// Whether a listing of the folder is to have this entry of its twin too.
bool is_only_in_twin(const Path& folder, Text entry);

}  // namespace hpsweep::tracing

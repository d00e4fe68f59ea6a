#pragma once

#include <sys/types.h>

#include "core/base/files.hpp"

// Unix sockets with a name outside the file system. None of them blocks.
namespace hpsweep {

// A stream socket. Nothing if the name is taken.
std::optional<File> bind_abstract(const std::string& name);

// A packet socket. Nothing if no process listens on that name.
std::optional<File> connect_abstract(const std::string& name);

// The process at the other end, unless it is another user's.
std::optional<pid_t> own_peer(const File& socket);

}  // namespace hpsweep

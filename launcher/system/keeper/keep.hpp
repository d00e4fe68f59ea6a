#pragma once

#include <dirent.h>
#include <sys/socket.h>
#include <sys/types.h>

#include <cstdlib>

#include "launcher/system/keeper_events.hpp"

// Watches over `head`, a child of this process, until it and all its descendants are gone, and
// tells the rank on that socket. This process must adopt orphans, have no other children, and block
// every signal. Python calls it too, from keeper.so, which saves a rank's importer a second fork.
extern "C" void hpsweep_keep(int rank_socket, pid_t head);

namespace hpsweep {

inline void tell_rank(int socket, KeeperEvent::Kind kind, int value) {
  const KeeperEvent event{kind, value};
  ::send(socket, &event, sizeof event, MSG_NOSIGNAL);
}

template <class Visit>
void for_each_number_in(const char* directory, Visit visit) {
  DIR* listing = ::opendir(directory);
  if (listing == nullptr) return;
  while (const dirent* entry = ::readdir(listing)) {
    const auto number = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (number > 0) visit(number, ::dirfd(listing));
  }
  ::closedir(listing);
}

}  // namespace hpsweep

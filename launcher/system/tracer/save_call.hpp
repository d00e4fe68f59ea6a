#pragma once

#include "launcher/system/save_events.hpp"

namespace hpsweep::tracing {

// A call on a file that may be part of the command's checkpoint. It has to last until the C library
// has made the call.
class SaveCall {
 public:
  SaveCall() = default;
  SaveCall(const SaveCall&) = delete;
  SaveCall& operator=(const SaveCall&) = delete;
  // It leaves errno as it was.
  ~SaveCall();

  // If the file is part of the checkpoint, this tells the rank, and waits until the rank has read
  // the command's output so far and has copied what the call would destroy.
  void announce(int folder, const char* path, Access access);

 private:
  int socket_ = -1;
};

}  // namespace hpsweep::tracing

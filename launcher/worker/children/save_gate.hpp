#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "launcher/system/save_events.hpp"

namespace hpsweep {

// Where a command's processes wait before a call on a file of its checkpoint. It is the rank's end
// of launcher/system/save_events.hpp. Once it is destroyed, no call waits.
class SaveGate {
 public:
  struct Call {
    tracing::Access access = tracing::Access::read;
    int rank = 0, world_size = 1;  // By the process's variables, which torchrun may have set.
    std::string path;              // From the trial's directory.
    double waited_seconds = 0;
  };

  // `name` is one that no other socket has, and `resumed` a path from the trial's directory.
  SaveGate(const std::string& name, const fs::path& directory, std::string pattern,
           const std::string& resumed);

  // The value of tracing::saves_variable.
  [[nodiscard]] const std::string& variable() const { return variable_; }
  // Can be read when a call has come.
  [[nodiscard]] int descriptor() const { return listener_.descriptor(); }

  // The next call. Its process waits until release().
  std::optional<Call> receive();
  void release();
  // Whether a file of the checkpoint is open for writing, or is about to be.
  bool is_writing();

 private:
  struct Caller {
    File socket;
    pid_t pid = 0;
    bool writes = false;
  };

  [[nodiscard]] bool has_file_open(pid_t pid) const;

  File listener_;
  fs::path real_directory_;
  std::string pattern_, variable_;
  std::vector<Caller> arrived_;  // Their records are yet to be read.
  std::optional<Caller> waiting_;
  std::vector<Caller> released_;  // They are making a call that writes.
  std::set<pid_t> writers_;
};

}  // namespace hpsweep

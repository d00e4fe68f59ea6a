#pragma once

#include <dlfcn.h>

namespace hpsweep::slurm {

// A library of NVIDIA's or AMD's, loaded at run time. Its calls take plain numbers and pointers and
// return a code, so no header is needed. It is never closed, as it has threads of its own.
class GpuLibrary {
 public:
  static constexpr int success = 0, missing = -1;

  explicit GpuLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {}

  [[nodiscard]] bool loaded() const { return handle_ != nullptr; }

  template <class... Args>
  int call(const char* name, Args... args) const {
    const auto function =
        reinterpret_cast<int (*)(Args...)>(loaded() ? dlsym(handle_, name) : nullptr);
    return function == nullptr ? missing : function(args...);
  }

 private:
  void* handle_;
};

}  // namespace hpsweep::slurm

#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>

namespace hpsweep {

enum class ExitStatus { done = 0, failed = 1, bad_input = 2, refused = 3, interrupted = 75 };

// A failure to tell the user of. Its text names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ExitStatus status = ExitStatus::failed)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

// The file system has failed hpsweep, which is no trial's fault.
class StorageFault : public Error {
 public:
  using Error::Error;
};

// The disk or the quota is full.
class OutOfSpace : public StorageFault {
 public:
  using StorageFault::StorageFault;
};

inline ExitStatus exit_status_of(const std::exception& thrown) {
  const auto* error = dynamic_cast<const Error*>(&thrown);
  return error != nullptr ? error->status() : ExitStatus::failed;
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

// For a mistake in the command line, the config or the data.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...), ExitStatus::bad_input);
}

}  // namespace hpsweep

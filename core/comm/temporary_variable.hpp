#pragma once

#include <cstdlib>

#include "core/base/text.hpp"

namespace hpsweep {

// A variable of the environment that MPI is to see, and the trials are not.
class TemporaryVariable {
 public:
  TemporaryVariable(const char* name, const char* value)
      : name_(name), before_(environment_variable(name)) {
    ::setenv(name, value, 1);
  }
  TemporaryVariable(const TemporaryVariable&) = delete;
  TemporaryVariable& operator=(const TemporaryVariable&) = delete;
  ~TemporaryVariable() { before_ ? ::setenv(name_, before_->c_str(), 1) : ::unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace hpsweep

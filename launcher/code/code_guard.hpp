#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "launcher/code/ledger.hpp"
#include "sweep/config/config.hpp"
#include "sweep/config/secrets.hpp"

namespace hpsweep {

// Holds the code that this rank's trials read against the ledger. Each method returns why the sweep
// must stop, if it must.
class CodeGuard {
 public:
  explicit CodeGuard(const Config& config);

  std::optional<std::string> was_read(const std::string& name, const std::string& digest);
  // The kernel reads a program that it starts, and the tracer does not see that.
  std::optional<std::string> check_program();
  // If the tracer has not got as far as the trial, as in a container that cannot see it, any file
  // of the project may have been read, and not from the snapshot.
  std::optional<std::string> check_untraced();

 private:
  struct Stamp {
    std::uintmax_t bytes = 0;
    fs::file_time_type modified;
    bool operator==(const Stamp&) const = default;
  };
  std::optional<std::string> compare(const std::string& name, const std::string& digest);
  [[nodiscard]] bool was_added(const std::string& name) const;
  std::string stop_for(const std::string& name, const char* change);
  std::optional<std::string> check_on_disk(const std::string& name);

  const Config& config_;
  const LaunchCode& code_;
  Secrets secrets_;
  CodeLedger ledger_;
  CodeFiles expected_;
  std::map<std::string, Stamp> sound_;  // As they were when they last passed check_on_disk.
  bool must_read_code_, has_read_code_ = false;
  int json_files_ = 0;
};

}  // namespace hpsweep

#pragma once

#include <optional>
#include <string>

#include "core/base/files.hpp"
#include "sweep/config/code_version.hpp"

// What a sweep's trials have read and written, as files in its directory that every node shares.
namespace hpsweep {

// The code that the trials of one version have read. It is what makes their scores comparable: no
// trial of this version may report after reading another content of the same file.
class CodeLedger {
 public:
  CodeLedger(const fs::path& directory, const std::string& version);

  [[nodiscard]] bool exists() const;
  // The project's code when the version began. Only the first call counts.
  void begin(const CodeFiles& listed) const;
  [[nodiscard]] CodeFiles listed() const;

  // Whether no trial has read the file yet, and it was made or changed after the version began.
  [[nodiscard]] bool is_newcomer(const std::string& name, const fs::path& file) const;
  // Notes that a trial has read this content, and returns the digest that the file is to have.
  std::string use(const std::string& name, const std::string& digest);
  [[nodiscard]] CodeFiles used() const;

  // A trial has met an edit, perhaps in a place that only it can see, such as a container.
  void note_edit() const;
  [[nodiscard]] bool has_met_edit() const;

 private:
  fs::path folder_;
  std::optional<CodeFiles> listed_;  // Read when first needed.
};

fs::path claims_folder(const fs::path& directory);
// The file that says which trial last wrote the file of that name: see file_events.hpp.
fs::path claim_of(const fs::path& directory, const std::string& name);
// Whether a trial has written it, which makes anything but a source file a result.
bool is_trial_output(const fs::path& directory, const std::string& name);

}  // namespace hpsweep

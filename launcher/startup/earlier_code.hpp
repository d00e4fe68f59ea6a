#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/code/ledger.hpp"
#include "launcher/store/journal_outline.hpp"
#include "sweep/history/history.hpp"

namespace hpsweep {

// Those of `files` that a trial would now read with another content.
std::vector<std::string> changed_files(const CodeFiles& files, const Config& config,
                                       const fs::path& sweep);

// The code and the data that the sweep in a config's directory has run so far.
class EarlierCode {
 public:
  // With `fresh` it is as if the directory were empty.
  EarlierCode(const Config& config, bool fresh);

  [[nodiscard]] const std::optional<CodeVersion>& version() const { return outline_.code; }
  // The path that the last launch stored.
  [[nodiscard]] std::optional<fs::path> snapshot() const;

  // These read the whole journal.
  bool has_scores();
  bool has_failures();
  bool has_running_trials();

  // The files, variables and data that its trials have used, and that differ for the config's.
  std::vector<std::string> changes(const Document& document, const CodeFiles& files);
  // Whether changes() could not tell if the code is the same.
  [[nodiscard]] bool is_in_doubt() const { return is_in_doubt_; }

 private:
  const History& history();
  std::vector<std::string> changes_without_ledger(const CodeFiles& files);
  [[nodiscard]] bool has_other_data() const;

  const Config& config_;
  JournalOutline outline_;
  std::optional<History> history_;
  bool is_in_doubt_ = false;
};

}  // namespace hpsweep

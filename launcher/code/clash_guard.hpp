#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/base/files.hpp"
#include "sweep/config/config.hpp"
#include "sweep/history/records.hpp"

namespace hpsweep {

// Finds out whether one run and another trial have written different contents to the same file. The
// tracer has kept the content that was replaced, so nothing is lost.
class ClashGuard {
 public:
  ClashGuard(const Config& config, TrialId trial) : config_(config), trial_(trial) {}

  // `replaced` is the claim of the trial whose content the tracer has kept, if any.
  void was_written(const std::string& name, std::string_view replaced);
  // The run has read the settings in that file, and written them back.
  void was_edited(const std::string& name) { written_[name].is_edited = true; }
  // The run has read a file that `writer` has written last. `differs` if that is known not to be
  // what this trial has written there.
  void was_read(const std::string& name, std::string_view writer, bool differs);
  // The run has read that file from trial.inputs.
  void was_borrowed(const std::string& name) { borrowed_.insert(name); }
  void was_adopted(const std::string& name) { borrowed_.erase(name); }

  // Both return why the sweep must stop, if it must.
  std::optional<std::string> check();
  std::optional<std::string> end_run(const fs::path& own_folder);

 private:
  struct Written {
    std::optional<TrialId> replaced;
    bool replaced_is_whole = false;  // That trial's run had ended.
    bool is_edited = false;
  };
  std::optional<std::string> find_clash(const std::string& name, const Written& written,
                                        bool run_has_ended);
  std::string rescue(const std::string& name, TrialId loser, TrialId winner);
  [[nodiscard]] const char* remedy() const;
  [[nodiscard]] fs::path kept(const std::string& name, TrialId trial) const;
  [[nodiscard]] std::optional<TrialId> holder(const std::string& name) const;

  const Config& config_;
  TrialId trial_;
  std::map<std::string, Written> written_;
  std::set<std::string> borrowed_;
  std::optional<std::string> wrong_input_;
  double next_check_ = 0;
};

}  // namespace hpsweep

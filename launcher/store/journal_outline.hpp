#pragma once

#include <optional>

#include "core/base/files.hpp"
#include "sweep/config/code_version.hpp"
#include "sweep/config/document.hpp"

namespace hpsweep {

// The few facts about an earlier sweep that are needed to read the config that resumes it.
struct JournalOutline {
  std::optional<Document> config;   // Of the last launch.
  std::optional<CodeVersion> code;  // Of the last job.
  bool budget_changed = false;
  // Trials ran on several ranks before there was trial.combine, so rank 0 alone has scored them.
  bool predates_combine = false;
};

// It decodes only the few lines that it needs. The resume reads them all, and reports any damage.
JournalOutline outline_journal(const fs::path& directory);

}  // namespace hpsweep

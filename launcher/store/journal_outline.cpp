#include "launcher/store/journal_outline.hpp"

#include <fstream>

#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "sweep/history/journal.hpp"

namespace hpsweep {

JournalOutline outline_journal(const fs::path& directory) {
  JournalOutline outline{.budget_changed = !list_directory(directory / layout::additions).empty()};
  std::string config;
  std::ifstream journal(directory / layout::journal);
  for (std::string line; std::getline(journal, line);) {
    const std::string_view rest = std::string_view(line).substr(line.find('\t') + 1);
    const std::string_view tag = rest.substr(0, rest.find('\t'));
    if (tag == Added::tag || tag == Changed::tag) outline.budget_changed = true;
    if ((tag != Launched::tag && tag != Versioned::tag) || journal.eof()) continue;
    try {
      JournalParser([&](const Record& record) {
        if (const auto* launch = std::get_if<Launched>(&record)) config = launch->config;
        if (const auto* version = std::get_if<Versioned>(&record)) outline.code = version->code;
      }).feed(journal_header() + line + '\n');
    } catch (const Error&) {
      return {};
    }
  }
  if (!config.empty()) outline.config.emplace(config, "the config in the journal");
  return outline;
}

}  // namespace hpsweep

#include "launcher/store/journal_outline.hpp"

#include <fstream>
#include <string>
#include <string_view>
#include <variant>

#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "sweep/history/journal.hpp"

namespace hpsweep {

JournalOutline outline_journal(const fs::path& directory) {
  JournalOutline outline{.budget_changed = !list_directory(directory / layout::additions).empty()};
  std::string config;
  JournalParser parser([&](const Record& record) {
    if (const auto* launch = std::get_if<Launched>(&record)) config = launch->config;
    if (const auto* version = std::get_if<Versioned>(&record)) outline.code = version->code;
    if (const auto* run = std::get_if<Started>(&record)) outline.predates_combine = run->ranks > 1;
  });
  std::ifstream journal(directory / layout::journal);
  for (std::string line; std::getline(journal, line) && !journal.eof();) {
    const std::string_view rest = std::string_view(line).substr(line.find('\t') + 1);
    const std::string_view tag = rest.substr(0, rest.find('\t'));
    if (tag == Added::tag || tag == Changed::tag) outline.budget_changed = true;
    const bool tells_old_ranks = !parser.is_current_format() && !outline.predates_combine &&
                                 (tag == Joined::tag || tag == Started::tag);
    if (tag != journal_tag && tag != Launched::tag && tag != Versioned::tag && !tells_old_ranks)
      continue;
    try {
      if (checked_body(line)) parser.feed(line + '\n');
    } catch (const Error&) {
      return {};
    }
  }
  if (!config.empty()) outline.config.emplace(config, "the config in the journal");
  return outline;
}

}  // namespace hpsweep

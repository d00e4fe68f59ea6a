#include "sweep/study/configure.hpp"

#include "sweep/policy/schedule/scheduler.hpp"
#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {
namespace {

// The scheduler's options need the number of trials, which the searcher sets. So the searcher is
// read first, and goes by the scheduler's traits alone.
void read_search(Section& section, Document& document, const std::filesystem::path& base,
                 Config& config) {
  config.scheduler = scheduler_traits(document, config);
  configure_search(section, document, base, config);
}

}  // namespace

Config read_config(Document& document, const std::filesystem::path& file) {
  return read_config(document, file, {read_search, configure_scheduler});
}

Config read_stored_config(std::string_view text) {
  Document document(text, "the config in the journal");
  return read_config(document, {});
}

}  // namespace hpsweep

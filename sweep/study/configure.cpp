#include "sweep/study/configure.hpp"

#include "sweep/policy/schedule/scheduler.hpp"
#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

Config read_config(Document& document, const std::filesystem::path& file) {
  return read_config(document, file, {configure_search, configure_scheduler});
}

Config read_stored_config(std::string_view text) {
  Document document(text, "the config in the journal");
  return read_config(document, {});
}

}  // namespace hpsweep

#pragma once

#include "sweep/config/config.hpp"
#include "sweep/config/section.hpp"
#include "sweep/history/history.hpp"

namespace hpsweep {

// Proposes configurations. It has no clock or file, and a resume rebuilds it by calling observe()
// as the first run did; suggest() is not called again, since the journal holds its answers.
class Searcher {
 public:
  virtual ~Searcher() = default;

  // Trial numbers only rise from call to call. Nothing means that the space is used up. It may be
  // slow, and throws Error if it cannot go on.
  virtual std::optional<Params> suggest(TrialId trial) = 0;

  // A trial was created, reopened, or has ended for good.
  virtual void observe(const TrialRecord& /*trial*/) {}
};

// Reads [search], and sets config.search, config.make_searcher and config.trials. `base` is the
// config's directory; it is empty for a stored config, and then no file is read.
void configure_search(Section& section, Document& document, const std::filesystem::path& base,
                      Config& config);

}  // namespace hpsweep

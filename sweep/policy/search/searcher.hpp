#pragma once

#include "sweep/config/config.hpp"
#include "sweep/config/section.hpp"
#include "sweep/history/history.hpp"
#include "sweep/policy/forecast/course.hpp"

namespace hpsweep {

// The function in a Python file that makes the user's own searcher.
struct SearchProgram {
  std::string interpreter, module, function;
  std::optional<double> timeout;  // For one answer, in seconds. 0: none. Nothing: the default.
};
// Sends the program one line, and returns its answer. Throws Error if it fails, dies or hangs.
using Exchange = std::function<std::string(const std::string& request)>;
using ProgramStarter = std::function<Exchange(const SearchProgram&)>;

// Proposes configurations. It has no clock or file, and a resume rebuilds it by calling observe()
// as the first run did; suggest() is not called again, since the journal holds its answers.
class Searcher {
 public:
  virtual ~Searcher() = default;

  // Comes first. Only the launcher can start a process, so it lends the means.
  virtual void attach(const ProgramStarter& /*start*/) {}

  // An Optuna objective has asked for more. Only what wraps an algorithm has to mind this.
  virtual void change_space(const Space& /*space*/) {}

  // Trial numbers only rise from call to call. Nothing means that the space is used up. It may be
  // slow, and throws Error if it cannot go on.
  virtual std::optional<Params> suggest(TrialId trial) = 0;

  // A trial was created, reopened, or has ended for good. Some numbers may never come.
  virtual void observe(const TrialRecord& /*trial*/) {}

  // The groups that need no more trials, for now. Only SearchByGroup and what wraps it mind this.
  virtual void pass_over(const std::vector<Params>& /*groups*/) {}

  // For a scheduler that forecasts. Only CurveSearch and what wraps it have to mind these two.
  virtual void follow(const CourseNews& /*news*/) {}
  // Null while too few trials have reported.
  virtual std::shared_ptr<const Outlook> outlook() { return nullptr; }
};

// Reads [search], and sets config.search, config.make_searcher and config.trials. It goes by
// config.scheduler, which must be set. `base` is the config's directory; it is empty for a stored
// config, and then no file is read.
void configure_search(Section& section, Document& document, const std::filesystem::path& base,
                      Config& config);

// For a resume. If the user's config leaves the searcher to the default, which may have changed
// since, it puts in the one that the sweep last ran with. Returns whether it did.
bool keep_stored_search(Document& document, const Document& stored);

}  // namespace hpsweep

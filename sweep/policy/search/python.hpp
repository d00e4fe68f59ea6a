#pragma once

#include "sweep/policy/search/learning.hpp"
#include "sweep/policy/search/tried.hpp"

namespace hpsweep {

// Reads search.python, search.interpreter and search.timeout.
SearchProgram read_search_program(Section& section, Document& document,
                                  const std::filesystem::path& base, const Config& config);

// Asks the user's own searcher. python/hpsweep/_search.py is the other end, and has the messages.
class PythonSearch final : public Searcher {
 public:
  PythonSearch(Learning learning, SearchProgram program);

  void attach(const ProgramStarter& start) override;
  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;

 private:
  std::string send(const char* verb, Value::Table fields);
  [[nodiscard]] Params read_params(const std::string& answer) const;

  Learning learning_;
  SearchProgram program_;
  Cube cube_;
  TriedPoints tried_;
  Exchange exchange_;
};

}  // namespace hpsweep

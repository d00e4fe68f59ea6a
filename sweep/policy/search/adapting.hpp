#pragma once

#include "sweep/policy/search/learning.hpp"
#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

using SearcherMaker = std::function<std::unique_ptr<Searcher>(const Learning&)>;

// Lets an algorithm take its space for fixed. It shows the algorithm only the trials that fit that
// space, and makes a new one, which sees all trials again, whenever the space changes.
class Adapting final : public Searcher {
 public:
  // Only with `grows` can change_space() be called.
  Adapting(Learning learning, SearcherMaker make, bool grows);

  void attach(const ProgramStarter& start) override;
  void change_space(const Space& space) override;
  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;

 private:
  void make_algorithm();
  void show(const TrialRecord& trial);

  Learning learning_;
  std::optional<Space> grown_;  // It has yet to take the place of the space.
  std::size_t observed_at_making_ = 0;
  SearcherMaker make_;
  bool grows_;
  ProgramStarter start_;
  std::unique_ptr<Searcher> algorithm_;  // With `grows`, null until it is asked.
  std::vector<TrialRecord> observed_;    // With `grows`.
};

}  // namespace hpsweep

#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "sweep/policy/search/grid.hpp"
#include "sweep/policy/search/learning.hpp"
#include "sweep/policy/search/relatives.hpp"
#include "sweep/policy/search/searcher.hpp"

// The searchers of a sweep with sweep.group_by. Their `groups` have the cheapest first.
namespace hpsweep {

// Gives each group an equal share of the trials, and a searcher of its own. That one has the
// group's parameters as constants, and numbers the group's trials from 0.
class SearchByGroup final : public Searcher {
 public:
  using Maker = std::function<std::unique_ptr<Searcher>(const Learning&)>;
  // Each group stays `lead` trials ahead of the next dearer one, until it has its `share`.
  struct Turns {
    std::int64_t share = 0;
    int lead = 0;
  };
  SearchByGroup(Learning learning, const std::vector<Params>& groups, Turns turns, Maker make);

  void attach(const ProgramStarter& start) override { start_ = start; }
  void change_space(const Space& space) override;
  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;
  void pass_over(const std::vector<Params>& groups) override;
  void follow(const CourseNews& news) override;
  std::shared_ptr<const Outlook> outlook() override;

 private:
  struct Group {
    Params values;
    std::unique_ptr<Searcher> searcher;  // From the group's first trial on.
    std::unordered_map<TrialId, TrialId> numbers;
    std::optional<std::pair<Standing, Params>> best;
    bool is_used_up = false, is_passed_over = false;
  };

  [[nodiscard]] Group* find(const Params& params);
  [[nodiscard]] Group* next_in_turn();
  Searcher& searcher_of(Group& group);

  Learning learning_;
  Turns turns_;
  Maker make_;
  ProgramStarter start_;
  std::vector<Group> groups_;
  std::shared_ptr<Relatives> relatives_;
  Group* followed_ = nullptr;  // By the latest news.
};

// The groups' grids, a point of each in turn. So a sweep that ends early has tried all groups
// alike.
class GridByGroup final : public Searcher {
 public:
  // `first` and `guess` are as for GridSearch.
  GridByGroup(const Space& space, const std::vector<Params>& groups, TrialId first,
              const std::optional<Params>& guess);

  std::optional<Params> suggest(TrialId trial) override;

 private:
  struct Grid {
    GridSearch points;
    TrialId taken = 0;
  };

  std::deque<Grid> turns_;  // Those that may have points left.
  TrialId position_;        // That of the next point.
  std::optional<Params> latest_;
};

}  // namespace hpsweep

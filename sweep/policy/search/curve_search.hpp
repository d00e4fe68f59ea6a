#pragma once

#include <map>
#include <set>

#include "sweep/policy/forecast/outlook.hpp"
#include "sweep/policy/search/prior.hpp"
#include "sweep/policy/search/searcher.hpp"
#include "sweep/policy/search/tried.hpp"

namespace hpsweep {

// The search thread's half of the scheduler `auto`. It models the learning curves, finds the
// untried point of most worth, and makes the Outlook by which running trials are held against that
// point. It remembers a bounded number of trials.
class CurveSearch final : public Searcher {
 public:
  // Who proposes the trials.
  enum class Proposer {
    model,    // And `other` while there are no curves.
    learner,  // `other`, which is taken to find points as good as the model's.
    blind     // `other`, which ignores results.
  };
  // The model spreads at least the first `startup` trials evenly.
  CurveSearch(Learning learning, Proposer proposer, TrialId startup,
              std::unique_ptr<Searcher> other);

  void attach(const ProgramStarter& start) override { other_->attach(start); }
  void change_space(const Space& space) override;
  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;
  void follow(const CourseNews& news) override;
  std::shared_ptr<const Outlook> outlook() override;

 private:
  struct Trial {
    Params params;
    std::optional<Point> point;  // Nothing if it does not fit the space.
    Course course;
    bool is_unstoppable = false;
  };

  [[nodiscard]] std::optional<Point> point_of(const Params& params) const;
  [[nodiscard]] bool proposes() const;
  [[nodiscard]] std::vector<Point> running_points() const;

  void think();
  Chain::Data gather(const LossScale& scale, std::vector<TrialId>& ids) const;
  void forget_all_but(const Chain::Data& data, const std::vector<TrialId>& ids);
  void fit(const Chain::Data& data);
  void draw_candidates();
  void crowd_candidates(const std::vector<Point>& points);

  [[nodiscard]] Point draw(Random& random) const;
  [[nodiscard]] Point farthest(std::vector<Point> points, bool from_all) const;
  [[nodiscard]] std::vector<Point> opening(TrialId trial, Random& random) const;
  [[nodiscard]] std::optional<Params> audit(Random& random) const;
  std::optional<Params> second_chance();

  Learning learning_;
  Proposer proposer_;
  TrialId startup_;
  std::unique_ptr<Searcher> other_;
  std::shared_ptr<const Cube> cube_;
  std::optional<Prior> prior_;  // These two are of the first space, and only if the model proposes.
  std::optional<TriedPoints> tried_;

  std::map<TrialId, Trial> trials_;
  std::vector<double> rungs_, spent_;
  double starting_cost_ = 0;
  std::set<TrialId> audits_;
  std::int64_t changes_ = 0;  // Of courses.

  std::optional<Chain::Fit> fit_;
  Chain::Hyperparameters fitted_;
  std::int64_t next_fit_ = 0;

  bool is_stale_ = true;
  std::optional<Outlook> outlook_;
  std::vector<Point> leaders_;
  std::vector<Chain::Curve> candidates_;
  std::vector<double> worths_;  // Of the candidates.
  int taken_ = 0;               // Of the candidates.
  std::uint64_t draws_ = 0;
};

}  // namespace hpsweep

#pragma once

#include <set>

#include "sweep/policy/search/csv.hpp"
#include "sweep/policy/search/earlier.hpp"
#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

// Reads search.points and checks it against the space. A CSV file is read only if there is a
// `base` directory, and its points take its name's place in the stored config.
std::vector<Params> read_points(Section& section, const std::filesystem::path& base,
                                const Space& space, bool must_be_whole, bool space_grows);

// The point that the guesses make, if a parameter has one. A range without a guess is at its
// middle, and a choice at its first value, unless the space does not allow that.
std::optional<Params> guessed_point(const Document& document, const Space& space);

// Its guess, or else the middle of a range or the first choice.
Value likeliest_value(const Parameter& parameter);

// Checks one point as search.points does, and keeps its searched values. A message starts with
// `place`.
Params checked_point(const Value::Table& given, const Space& space, const std::string& place);

// What the point leaves out is drawn at random. It adds no derived parameters.
Params completed_point(const Params& point, Space space, const Random& random);

// For a point that may be older than the space. It gives way to a parameter that has become a
// constant, and is drawn anew if it cannot meet search.require.
Params allowed_point_near(Params point, const Space& space, const Random& random);

// Gives the points as the first trials, and leaves the others to another searcher. It passes over
// the points that were tried before a change of the config.
class PointsFirst final : public Searcher {
 public:
  enum class Rest {
    draws,  // It is asked by the trial's number.
    lists,  // Its points follow on these, and are passed over in the same way.
    none,
    replay  // None, and what a point leaves out stays out.
  };
  PointsFirst(std::vector<Params> points, Space space, std::uint64_t seed,
              std::unique_ptr<Searcher> rest, Rest kind)
      : points_(std::move(points)),
        space_(std::move(space)),
        random_(Random(seed).fork("points")),
        rest_(std::move(rest)),
        kind_(kind),
        earlier_(space_) {}

  void attach(const ProgramStarter& start) override { rest_->attach(start); }
  void change_space(const Space& space) override { rest_->change_space(space); }
  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override;
  void pass_over(const std::vector<Params>& groups) override { rest_->pass_over(groups); }
  void follow(const CourseNews& news) override { rest_->follow(news); }
  std::shared_ptr<const Outlook> outlook() override { return rest_->outlook(); }

 private:
  [[nodiscard]] Params whole_point(TrialId position) const;

  std::vector<Params> points_;
  Space space_;
  Random random_;
  std::unique_ptr<Searcher> rest_;
  Rest kind_;

  EarlierPoints earlier_;
  std::set<TrialId> others_;  // The trials that have taken no point from here.
  TrialId position_ = 0, passed_over_ = 0;
};

}  // namespace hpsweep

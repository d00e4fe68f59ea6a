#pragma once

#include "sweep/search/searcher.hpp"

namespace hpsweep {

// Reads search.points and checks it against the space. A CSV file is read only if there is a
// `base` directory, and its points take its name's place in the stored config.
std::vector<Params> read_points(Section& section, const std::filesystem::path& base,
                                const Space& space, bool must_be_whole);

// The point that the guesses make, if a parameter has one. A range without a guess is at its
// middle, and a choice at its first value, unless the space does not allow that.
std::optional<Params> guessed_point(const Document& document, const Space& space);

// Gives the points as the first trials, and leaves the others to another searcher.
class PointsFirst final : public Searcher {
 public:
  PointsFirst(std::vector<Params> points, Space space, std::uint64_t seed,
              std::unique_ptr<Searcher> rest)
      : points_(std::move(points)),
        space_(std::move(space)),
        random_(Random(seed).fork("points")),
        rest_(std::move(rest)) {}

  void attach(const ProgramStarter& start) override { rest_->attach(start); }
  // What a point leaves out is drawn at random.
  std::optional<Params> suggest(TrialId trial) override;
  void observe(const TrialRecord& trial) override { rest_->observe(trial); }

 private:
  std::vector<Params> points_;
  Space space_;
  Random random_;
  std::unique_ptr<Searcher> rest_;
};

}  // namespace hpsweep

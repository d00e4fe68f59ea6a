#pragma once

#include "sweep/policy/search/searcher.hpp"

namespace hpsweep {

// Adds the derived parameters to another searcher's points. It replaces a point that the space does
// not allow with a random one, so that no searcher can break search.require.
class AllowedOnly final : public Searcher {
 public:
  AllowedOnly(Space space, std::uint64_t seed, std::unique_ptr<Searcher> inner)
      : space_(std::move(space)), random_(Random(seed).fork("allowed")), inner_(std::move(inner)) {}

  void attach(const ProgramStarter& start) override { inner_->attach(start); }
  void change_space(const Space& space) override { inner_->change_space(space); }
  std::optional<Params> suggest(TrialId trial) override {
    std::optional<Params> point = inner_->suggest(trial);
    if (!point) return std::nullopt;
    for (int attempt = 0; !space_.allows(*point); ++attempt) {
      if (attempt == 100) return std::nullopt;
      point = sample(space_, random_.fork(trial).fork(attempt));
    }
    return space_.with_derived(std::move(*point));
  }
  void observe(const TrialRecord& trial) override { inner_->observe(trial); }
  void pass_over(const std::vector<Params>& groups) override { inner_->pass_over(groups); }
  void follow(const CourseNews& news) override { inner_->follow(news); }
  std::shared_ptr<const Outlook> outlook() override { return inner_->outlook(); }

 private:
  Space space_;
  Random random_;
  std::unique_ptr<Searcher> inner_;
};

}  // namespace hpsweep

#include "sweep/policy/search/adapting.hpp"

#include <utility>

#include "sweep/policy/search/earlier.hpp"

namespace hpsweep {

Adapting::Adapting(Learning learning, SearcherMaker make, bool grows)
    : learning_(std::move(learning)), make_(std::move(make)), grows_(grows) {
  if (grows_) learning_.relatives.reset();  // The groups' points would not have the same axes.
  if (!grows_) algorithm_ = make_(learning_);
}

void Adapting::attach(const ProgramStarter& start) {
  start_ = start;
  if (algorithm_) algorithm_->attach(start_);
}

void Adapting::change_space(const Space& space) {
  grown_ = space == learning_.space ? std::nullopt : std::optional(space);
}

void Adapting::make_algorithm() {
  algorithm_ = make_(learning_);
  observed_at_making_ = observed_.size();
  if (start_) algorithm_->attach(start_);
  for (const TrialRecord& trial : observed_) show(trial);
}

std::optional<Params> Adapting::suggest(TrialId trial) {
  // A range may grow with every trial, and each new algorithm costs as much as all trials so far.
  constexpr std::size_t cheap_observations = 500;
  if (grown_ && (observed_.size() < cheap_observations ||
                 observed_.size() >= observed_at_making_ + observed_at_making_ / 20)) {
    learning_.space = *std::exchange(grown_, std::nullopt);
    algorithm_.reset();
  }
  // No trial has asked for anything yet, so this one draws its own values.
  if (!algorithm_ && searched_names(learning_.space).empty())
    return sample(learning_.space, Random(0));
  if (!algorithm_) make_algorithm();
  return algorithm_->suggest(trial);
}

void Adapting::observe(const TrialRecord& trial) {
  if (grows_) {
    // A trial that draws its own values is observed again after each of them.
    if (!observed_.empty() && observed_.back().id == trial.id && !observed_.back().ended())
      observed_.pop_back();
    observed_.push_back(trial);
  }
  if (algorithm_) show(trial);
}

void Adapting::show(const TrialRecord& trial) {
  if (!trial.inherited && !grows_) return algorithm_->observe(trial);
  // Under PBT a score comes from several trials' parameters.
  if (!trial.copies.empty()) return;
  // The algorithm is to learn what comes of its proposal, even where the trial had to move a value
  // into a narrower range, or never asked for it.
  Params params = trial.proposed.value_or(Params{});
  params.insert(params.end(), trial.params.begin(), trial.params.end());
  auto point = as_point_of(learning_.space, params);
  if (!point) return;
  TrialRecord shown = trial;
  shown.params = std::move(*point);
  if (trial.short_of_epochs && trial.state == TrialState::completed)
    shown.state = TrialState::stopped;
  algorithm_->observe(shown);
}

}  // namespace hpsweep

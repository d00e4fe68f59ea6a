#include "sweep/policy/schedule/pbt.hpp"

#include <algorithm>
#include <cmath>

namespace hpsweep {
namespace {

Value perturbed(const Parameter& parameter, const Value& value, bool up) {
  const auto last = static_cast<double>(parameter.size().value_or(1) - 1);
  const auto at = [&](double index) {
    return parameter.at(static_cast<std::uint64_t>(std::clamp(index, 0.0, last)));
  };
  if (const auto* choice = std::get_if<Choice>(&parameter.domain)) {
    return at(std::ranges::find(choice->options, value) - choice->options.begin() + (up ? 1 : -1));
  }
  const auto& range = std::get<Range>(parameter.domain);
  const double number = as_number(value).value_or(range.low);
  // No factor would move a 0.
  const double change =
      (number != 0 ? 0.2 * std::abs(number) : 0.02 * (range.high - range.low)) * (up ? 1 : -1);
  if (range.step == 0) return {std::clamp(number + change, range.low, range.high)};
  const double steps = std::max(1.0, std::round(std::abs(change) / range.step));
  return at(std::round((number - range.low) / range.step) + (up ? steps : -steps));
}

}  // namespace

// A parameter that a mutation makes active is drawn afresh.
Params Pbt::mutated_once(const Params& params, Random& random) const {
  Params result;
  for (const Parameter& parameter : space_) {
    if (!parameter.active(result)) continue;
    const Value* value = find_named(params, parameter.name);
    const bool changes = std::ranges::count(options_.mutate, parameter.name) > 0;
    const bool afresh = !value || (changes && random.uniform() < options_.resample);
    result.push_back({parameter.name, afresh    ? parameter.from_unit(random.uniform())
                                      : changes ? perturbed(parameter, *value, random.below(2) == 0)
                                                : *value});
  }
  return result;
}

Params Pbt::mutated(const Params& params, Random& random) const {
  for (int attempt = 0; attempt < 100; ++attempt) {
    Params result = mutated_once(params, random);
    if (space_.allows(result)) return space_.with_derived(std::move(result));
  }
  return params;
}

void Pbt::observe(TrialId trial, int epoch, const Losses& losses) {
  if (trial >= std::ssize(members_)) members_.resize(trial + 1);
  Member& member = members_[trial];
  if (epoch - member.due_epoch < options_.interval) return;
  forget(trial);
  member.due_epoch = epoch;
  member.losses = losses;
  const Place place{losses, -trial};
  ranking_.insert(std::ranges::lower_bound(ranking_, place), place);
}

void Pbt::forget(TrialId trial) {
  if (trial >= std::ssize(members_) || !members_[trial].losses) return;
  ranking_.erase(std::ranges::lower_bound(ranking_, Place{*members_[trial].losses, -trial}));
  members_[trial].losses.reset();
}

std::pair<std::size_t, std::vector<TrialId>> Pbt::standing(TrialId trial, std::size_t count) const {
  const Losses& losses = *members_[trial].losses;
  const std::size_t own =
      std::ranges::lower_bound(ranking_, Place{losses, -trial}) - ranking_.begin();
  std::vector<TrialId> ahead;
  if (losses.size() == 1) {
    for (std::size_t i = 0; i < std::min(count, own); ++i) ahead.push_back(-ranking_[i].second);
    return {own, ahead};
  }
  std::vector<Losses> all;
  all.reserve(ranking_.size());
  for (const Place& member : ranking_) all.push_back(member.first);
  const std::vector<std::size_t> place = places(all);
  for (std::size_t i = 0; i < place.size(); ++i) {
    if (place[i] < std::min(count, place[own])) ahead.push_back(-ranking_[i].second);
  }
  return {place[own], ahead};
}

Scheduler::Advice Pbt::advise(const History& history, TrialId trial) const {
  const Member& member = members_[trial];
  const bool is_due =
      member.due_epoch == history[trial].epochs() || history[trial].verdict == Verdict::pause;
  if (!is_due || !member.losses) return {};
  const std::size_t count = ranking_.size();
  const auto share =
      std::min(static_cast<std::size_t>(std::ceil(count * options_.quantile)), count / 2);
  auto [place, donors] = standing(trial, share);
  Advice advice{.checkpoint = place < std::max<std::size_t>(share, 1), .yield = true};
  if (place < count - share) return advice;

  Random random = random_.fork(trial).fork(member.due_epoch);
  std::erase_if(donors, [&](TrialId donor) {
    const auto& held = history[donor].checkpoints;
    // Its latest weights may be on their way to the disk. Those before them will do.
    return !std::isfinite(members_[donor].losses->first) || held.empty() || held.back().borrowed ||
           !held.back().fits(history[trial].ranks) ||
           held.back().epoch < members_[donor].due_epoch - options_.interval;
  });
  if (donors.empty()) return advice;
  const TrialId donor = donors[random.below(donors.size())];
  // One that has lost a later checkpoint has other parameters than those that trained this one.
  const Params& params =
      history.checkpoints().params_at(history[donor], history[donor].checkpoints.back().epoch);
  advice.copy = {trial, donor, mutated(params, random)};
  return advice;
}

void Pbt::park(const TrialRecord& trial) {
  parked_.emplace(members_.at(trial.id).parked_epoch = trial.epochs(), trial.id);
}

void Pbt::unpark(TrialId trial) { parked_.erase({members_.at(trial).parked_epoch, trial}); }

std::optional<TrialId> Pbt::promotion(bool new_trials_remain) const {
  if (new_trials_remain || parked_.empty()) return std::nullopt;
  return parked_.begin()->second;
}

}  // namespace hpsweep

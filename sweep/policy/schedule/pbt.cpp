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

void Pbt::observe(TrialId trial, const Stretch& stretch) {
  if (trial >= std::ssize(members_)) members_.resize(trial + 1);
  Member& member = members_[trial];
  const double interval = options_.interval;
  any_is_measured_ = any_is_measured_ || stretch.is_measured;
  // Reports seldom fall on a multiple of the interval, and their delays must not add up.
  const double since =
      stretch.is_measured ? std::floor(member.due / interval) * interval : member.due;
  if (stretch.to - since < interval) return;
  forget(trial);
  member.fresh_from = stretch.is_measured ? member.due : stretch.to - interval;
  member.due_epoch = stretch.epoch;
  member.due = stretch.to;
  member.losses = stretch.losses;
  const Place place{stretch.losses, -trial};
  ranking_.insert(std::ranges::lower_bound(ranking_, place), place);
}

void Pbt::forget(TrialId trial) {
  if (trial >= std::ssize(members_) || !members_[trial].losses) return;
  ranking_.erase(std::ranges::lower_bound(ranking_, Place{*members_[trial].losses, -trial}));
  members_[trial].losses.reset();
}

// A member's losses here are how much worse than the trial it was, at the furthest progress that
// both have reached. So the trial's own are 0.
std::vector<Pbt::Place> Pbt::ranking_at_equal_progress(const History& history,
                                                       TrialId trial) const {
  const Member& own = members_[trial];
  std::vector<Place> ranking;
  for (const auto& [latest, minus_other] : ranking_) {
    const double progress = std::min(own.due, members_[-minus_other].due);
    const auto ours = history.scores().losses_at(history[trial], progress);
    auto theirs = history.scores().losses_at(history[-minus_other], progress);
    if (!ours || !theirs) continue;
    const auto lead = [](double a, double b) {
      return a == b ? 0 : a - b;
    };  // Both may be infinite.
    // One that has diverged since is no better for what it was before.
    theirs->first = std::isfinite(latest.first) ? lead(theirs->first, ours->first) : INFINITY;
    if (!std::isfinite(own.losses->first)) theirs->first = latest.first;
    theirs->violation = latest.violation;
    for (std::size_t i = 0; i < theirs->others.size(); ++i)
      theirs->others[i] = lead(theirs->others[i], ours->others[i]);
    ranking.emplace_back(std::move(*theirs), minus_other);
  }
  std::ranges::sort(ranking);
  return ranking;
}

std::pair<std::size_t, std::vector<TrialId>> Pbt::standing(const std::vector<Place>& ranking,
                                                           const Place& trial, std::size_t count) {
  const std::size_t own = std::ranges::lower_bound(ranking, trial) - ranking.begin();
  std::vector<TrialId> ahead;
  if (trial.first.size() == 1) {
    for (std::size_t i = 0; i < std::min(count, own); ++i) ahead.push_back(-ranking[i].second);
    return {own, ahead};
  }
  std::vector<Losses> all;
  all.reserve(ranking.size());
  for (const Place& member : ranking) all.push_back(member.first);
  const std::vector<std::size_t> place = places(all);
  for (std::size_t i = 0; i < place.size(); ++i) {
    if (place[i] < std::min(count, place[own])) ahead.push_back(-ranking[i].second);
  }
  return {place[own], ahead};
}

Scheduler::Advice Pbt::advise(const History& history, TrialId trial) const {
  if (trial >= std::ssize(members_)) return {};  // Its window is not yet full.
  const Member& member = members_[trial];
  const bool is_due =
      member.due_epoch == history[trial].epochs() || history[trial].verdict == Verdict::pause;
  if (!is_due || !member.losses) return {};
  const std::vector<Place> relative =
      any_is_measured_ ? ranking_at_equal_progress(history, trial) : std::vector<Place>();
  const auto own = std::ranges::find(relative, -trial, &Place::second);
  if (any_is_measured_ && own == relative.end()) return {.yield = true};
  const std::vector<Place>& ranking = any_is_measured_ ? relative : ranking_;
  const std::size_t count = ranking.size();
  const auto share =
      std::min(static_cast<std::size_t>(std::ceil(count * options_.quantile)), count / 2);
  auto [place, donors] =
      standing(ranking, any_is_measured_ ? *own : Place{*member.losses, -trial}, share);
  Advice advice{.checkpoint = place < std::max<std::size_t>(share, 1), .yield = true};
  if (place < count - share) return advice;

  Random random = random_.fork(trial).fork(member.due_epoch);
  std::erase_if(donors, [&](TrialId donor) {
    const auto& held = history[donor].checkpoints;
    // Its latest weights may be on their way to the disk. Those before them will do.
    return !std::isfinite(members_[donor].losses->first) || held.empty() || held.back().borrowed ||
           !held.back().fits(history[trial].ranks) ||
           history[donor].extent_at(held.back().epoch).progress < members_[donor].fresh_from;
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
  parked_.emplace(members_.at(trial.id).parked = trial.progress(), trial.id);
}

void Pbt::unpark(TrialId trial) { parked_.erase({members_.at(trial).parked, trial}); }

std::optional<TrialId> Pbt::promotion(bool new_trials_remain) const {
  if (new_trials_remain || parked_.empty()) return std::nullopt;
  return parked_.begin()->second;
}

}  // namespace hpsweep

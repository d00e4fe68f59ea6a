#include "sweep/study/contest.hpp"

#include <algorithm>
#include <iterator>
#include <vector>

namespace hpsweep {

namespace {

// A trial that was placed behind another has that one's losses in its merit.
const Losses& own_losses(const Contest::Entry& entry) {
  return entry.merit.behind ? entry.merit.behind->second : entry.merit.losses;
}

}  // namespace

Contest::Contest(const Config& config)
    : keep_(config.keep),
      keep_front_(config.keep_front),
      by_dominance_(!config.objective.others.empty() && config.keep < most_trials) {}

int Contest::count_dominance(const Entry& entry, int change) {
  int count = 0;
  if (!by_dominance_ || !entry.is_whole()) return count;
  for (auto& [other, dominators] : dominators_) {
    if (!other.is_whole()) break;
    if (dominates(own_losses(entry), own_losses(other))) dominators += change;
    if (dominates(own_losses(other), own_losses(entry))) ++count;
  }
  return count;
}

void Contest::withdraw(TrialId trial) {
  const auto entry = entered_.extract(trial);
  if (!entry) return;
  dominators_.erase(entry.mapped());
  count_dominance(entry.mapped(), -1);
}

void Contest::enter(const Entry& entry) {
  withdraw(entry.merit.trial);
  dominators_.emplace(entry, count_dominance(entry, 1));
  entered_.emplace(entry.merit.trial, entry);
}

bool Contest::would_keep(const Entry& entry) const {
  if (size() < keep_) return true;
  if (keep_ == 0) return false;
  const Entry& last = dominators_.rbegin()->first;
  if (!by_dominance_ || !entry.is_whole() || !last.is_whole()) return entry < last;
  int own_dominators = 0, most_dominators = 0;
  for (const auto& [other, dominators] : dominators_) {
    if (dominates(own_losses(other), own_losses(entry))) ++own_dominators;
    most_dominators = std::max(most_dominators, dominators);
  }
  return own_dominators <= most_dominators;
}

// Of equals it takes the last. The winner goes last of all, even if one that it beat dominates it.
std::optional<TrialId> Contest::least_wanted() const {
  const Entry& last = dominators_.rbegin()->first;
  if (!by_dominance_ || !last.is_whole() || size() == 1) return last.merit.trial;
  const auto most_dominated =
      std::max_element(dominators_.rbegin(), std::prev(dominators_.rend()),
                       [](const auto& a, const auto& b) { return a.second < b.second; });
  if (most_dominated->second > 0) return most_dominated->first.merit.trial;
  if (keep_front_) return std::nullopt;
  std::vector<Losses> front;
  front.reserve(dominators_.size());
  for (const auto& entry : dominators_) front.push_back(own_losses(entry.first));
  const std::vector<std::size_t> place = places(front);
  const auto most_crowded = std::max_element(place.rbegin(), std::prev(place.rend()));
  return std::next(dominators_.rbegin(), most_crowded - place.rbegin())->first.merit.trial;
}

std::optional<TrialId> Contest::evict() {
  const auto loser = std::ssize(dominators_) > keep_ ? least_wanted() : std::nullopt;
  if (loser) withdraw(*loser);
  return loser;
}

}  // namespace hpsweep

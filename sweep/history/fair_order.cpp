#include "sweep/history/fair_order.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "sweep/history/curves.hpp"

namespace hpsweep {
namespace {

// Another trial must have had less than this to beat it. The two differ if it returned its score.
double loss_to_beat(const Objective& objective, const TrialRecord& trial) {
  return std::min(objective.loss(*trial.score), objective.loss(*last_judged_row(trial)->judged));
}

std::vector<int> count_lost_repeats(const History& history) {
  std::vector<int> lost(history.trials().configurations());
  for (TrialId id = 0; id < history.size(); ++id) {
    if (history[id].repeat && history[id].is_lost()) ++lost[history[id].configuration];
  }
  return lost;
}

// The trials that may be behind one that they beat, since they rank by a worse loss than they once
// had. The worst is first.
class Relapsed {
 public:
  explicit Relapsed(const History& history)
      : history_(history), has_ties_(!history.objective().others.empty()) {}

  void add(const Merit& merit) {
    const double least = history_[merit.trial].least_loss;
    if (least >= merit.losses.first && !has_ties_) return;
    merits_.insert(merit);
    least_ = std::min(least_, least);
  }

  // The trials were all cut short at one progress. Whoever beat one of them also beat the worse
  // ones, so one pass serves them all.
  void put_behind(std::vector<Merit*> trials, double progress) const {
    std::ranges::sort(trials, std::greater{}, [](const Merit* it) -> const Merit& { return *it; });
    auto other = merits_.begin();
    for (Merit* merit : trials) {
      if (merit->losses.first < least_) return;
      if (has_ties_) other = merits_.begin();
      const TrialRecord& trial = history_[merit->trial];
      const auto is_behind = [&] { return other != merits_.end() && *other > *merit; };
      while (is_behind() && !outranks(history_, history_[other->trial], trial)) ++other;
      if (!is_behind()) continue;
      *merit = placed_behind(*other, *merit, progress);
    }
  }

 private:
  const History& history_;
  bool has_ties_;  // A tie in the first metric, which the others break.
  std::set<Merit, std::greater<>> merits_;
  double least_ = INFINITY;
};

}  // namespace

Merit placed_behind(Merit rival, const Merit& own, double progress) {
  rival.behind = {-progress, own.behind ? own.behind->second : own.losses};
  rival.trial = own.trial;
  return rival;
}

bool is_cut_short(const Objective& objective, const TrialRecord& trial) {
  return (!trial.ran_its_course() || trial.short_of_epochs) && !objective.best_epoch &&
         !trial.repeat && trial.score && last_judged_row(trial);
}

bool beat(const Objective& objective, const TrialRecord& other, const TrialRecord& trial) {
  const double to_beat = loss_to_beat(objective, trial);
  if (other.least_loss >= to_beat) return false;
  return loss_at(objective, other, last_judged_row(trial)->extent.progress).value_or(INFINITY) <
         to_beat;
}

bool dominated(const History& history, const TrialRecord& other, const TrialRecord& trial) {
  const Losses own = history.ranking().losses(trial);
  const double progress = last_judged_row(trial)->extent.progress;
  if (loss_at(history.objective(), other, progress).value_or(INFINITY) > own.first) return false;
  const auto losses = history.scores().losses_at(other, progress);
  return losses && dominates(*losses, own);
}

bool outranks(const History& history, const TrialRecord& other, const TrialRecord& trial) {
  return beat(history.objective(), other, trial) ||
         (!history.objective().others.empty() && dominated(history, other, trial));
}

// From the newest trial back, since a search tends to improve.
bool is_beaten(const History& history, TrialId trial, double progress, double loss) {
  for (TrialId id = history.size() - 1; id >= 0; --id) {
    const TrialRecord& other = history[id];
    if (id != trial && other.least_loss < loss && other.group == history[trial].group &&
        !other.is_lost() && loss_at(history.objective(), other, progress).value_or(INFINITY) < loss)
      return true;
  }
  return false;
}

std::vector<Merit> fair_merits(const History& history) {
  const std::vector<int> lost = count_lost_repeats(history);
  std::vector<Merit> merits;
  merits.reserve(history.size());
  // By progress, and then by group.
  std::map<std::pair<double, int>, std::vector<Merit*>, std::greater<>> cut_short;
  std::vector<const Merit*> whole;
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    Merit merit = history.ranking().merit(trial);
    if (trial.state == TrialState::failed || !merit.losses.eligible()) continue;
    merit.lost_repeats = lost[trial.configuration];
    Merit& added = merits.emplace_back(std::move(merit));
    if (is_cut_short(history.objective(), trial)) {
      cut_short[{last_judged_row(trial)->extent.progress, trial.group}].push_back(&added);
    } else {
      whole.push_back(&added);
    }
  }
  if (cut_short.empty()) return merits;

  // The furthest go first, so that each has its place before it is held against a shorter one.
  std::vector<Relapsed> relapsed(history.groups().size(), Relapsed(history));
  for (const Merit* merit : whole) relapsed[history[merit->trial].group].add(*merit);
  for (const auto& [end, trials] : cut_short) {
    const auto& [progress, group] = end;
    relapsed[group].put_behind(trials, progress);
    for (const Merit* merit : trials) relapsed[group].add(*merit);
  }
  return merits;
}

}  // namespace hpsweep

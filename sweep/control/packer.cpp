#include "sweep/control/packer.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <iterator>
#include <utility>

#include "sweep/history/sizes.hpp"

namespace hpsweep {

std::optional<Packer::Line> Packer::line_for(Demand demand, const std::vector<int>& sizes) const {
  const int ranks = demand.ranks > 0 ? demand.ranks : sizing_.most_ranks();
  if (std::ranges::count(sizes, ranks) == 0) return std::nullopt;
  return Line{demand, ranks, sizing_.share_for(demand)};
}

std::vector<Packer::Line> Packer::lines() const {
  const std::vector<int> sizes = pool_.sizes();
  std::vector<Line> lines;
  for (const auto& [demand, queue] : study_.policy().waiting().queues()) {
    if (auto line = line_for(demand, sizes)) lines.emplace_back(*line).queue = &queue;
  }
  return lines;
}

std::size_t Packer::count_waiting() const {
  std::size_t count = 0;
  for (const Line& line : lines()) count += line.queue->size();
  return count;
}

// The more trials wait, the more large ones follow each other on a slot. That is free of cost only
// if every trial will run, and no result bears on which.
bool Packer::looks_far_ahead() const {
  const Config& config = study_.config();
  return sizing_.has_formula() && !config.search.learns && !config.scheduler.forecasts &&
         !config.scheduler.pauses_trials && !config.budget && !config.patience &&
         config.sweep_rules.empty() && !config.stop_after;
}

std::size_t Packer::most_waiting() const {
  const double rounds = looks_far_ahead() ? 16 : study_.config().search.learns ? 0.5 : 2;
  return static_cast<std::size_t>(std::max(rounds * capacity_, 2.0));
}

bool Packer::may_create() const {
  return count_waiting() < most_waiting() && !study_.policy().is_flooded_for(pool_.sizes());
}

int Packer::suggestions_wanted() const {
  const std::vector<int> sizes = pool_.sizes();
  if (sizes.empty() || !may_create()) return 0;
  if (looks_far_ahead()) return static_cast<int>(most_waiting() - count_waiting());
  // Each may turn out to be of the largest size, and one that has to wait gets stale.
  return (pool_.free_ranks() + sizes.back() - 1) / sizes.back();
}

// Of the first few, the one that takes the least from the free slots around it.
const Slot* Packer::free_slot_for(const Line& line, double now) const {
  constexpr int most_compared = 32;
  const Slot* best = nullptr;
  double least_loss = INFINITY;
  int compared = 0;
  for (const Slot* slot : pool_.free(line.ranks)) {
    if (!pool_.has_room(*slot, line.gpu_share) || !study_.takes_work(slot->number, now)) continue;
    double loss = pool_.shares_gpus() && pool_.has_room(*slot, 1) ? slot->size() : 0;
    for (const int rank : {slot->ranks.front(), slot->ranks.back()}) {
      for (const Slot* other : pool_.all_with_rank(rank))
        loss += pool_.is_free(*other) ? other->size() : 0;
    }
    if (loss < least_loss) std::tie(best, least_loss) = std::pair(slot, loss);
    if (++compared == most_compared) break;
  }
  return best;
}

// It also gives up the holds whose trials have started elsewhere.
std::optional<Packer::Start> Packer::take_ready_hold() {
  const auto& queues = study_.policy().waiting().queues();
  for (auto& [demand, slots] : holds_) {
    const double share = sizing_.share_for(demand);
    const auto queue = queues.find(demand);
    for (; slots.size() > (queue == queues.end() ? 0 : queue->second.size()); slots.pop_back())
      pool_.unhold(*slots.back(), share);
    const auto ready = std::ranges::find_if(slots, [&](const Slot* slot) {
      return slot->state == SlotState::idle && pool_.count_busy(*slot, share) == 0;
    });
    if (ready == slots.end()) continue;
    const Start start{queue->second.begin()->second, *ready, share};
    pool_.unhold(**ready, share);
    slots.erase(ready);
    return start;
  }
  std::erase_if(holds_, [](const auto& entry) { return entry.second.empty(); });
  return std::nullopt;
}

std::optional<Packer::Start> Packer::take_test(double now) {
  const std::vector<int> sizes = study_.health().has_test() ? pool_.sizes() : std::vector<int>();
  for (const int size : sizes) {
    for (const Slot* slot : pool_.free(size)) {
      std::optional<Line> line;
      const auto fits = [&](TrialId trial) {
        line = line_for(demand_of(sizing_, study_.history()[trial]), {size});
        return line && pool_.has_room(*slot, line->gpu_share);
      };
      if (!study_.takes_work(slot->number, now)) continue;
      if (const auto trial = study_.take_test(slot->number, fits))
        return Start{*trial, slot, line->gpu_share};
    }
  }
  return std::nullopt;
}

bool Packer::hold_slot_for(const Line& line, double now) {
  const Slot* best = nullptr;
  int least_busy = INT_MAX;
  for (const Slot& slot : pool_.all()) {
    if (slot.size() != line.ranks) continue;
    const int busy = pool_.count_busy(slot, line.gpu_share);
    if (busy < least_busy && pool_.can_hold(slot, line.gpu_share) &&
        study_.takes_work(slot.number, now))
      std::tie(best, least_busy) = std::pair(&slot, busy);
  }
  if (best == nullptr) return false;
  pool_.hold(*best, line.gpu_share);
  holds_[line.demand].push_back(best);
  return true;
}

// For the first trial that has no hold, unless that one or an earlier one can start.
bool Packer::hold_for_first(const std::vector<Line>& lines, double now) {
  std::map<WaitingTrials::Turn, Line> by_turn;
  for (const Line& line : lines) {
    const auto held = holds_.contains(line.demand) ? std::ssize(holds_.at(line.demand)) : 0;
    if (held < std::ssize(*line.queue))
      by_turn.emplace(*std::next(line.queue->begin(), held), line);
  }
  for (const auto& [turn, line] : by_turn) {
    if (free_slot_for(line, now) != nullptr) break;
    if (hold_slot_for(line, now)) return true;
  }
  return false;
}

// A budget may end before those that are overtaken have had their turn.
bool Packer::may_overtake(const std::vector<Line>& lines) const {
  const auto has_started = [&](const Line& line) { return started_.contains(line.ranks); };
  return overtakings_ < most_waiting() && !study_.policy().is_budget_short() &&
         (!study_.config().budget || std::ranges::all_of(lines, has_started));
}

std::optional<Packer::Start> Packer::next(double now) {
  const std::optional<Start> start = choose(now);
  if (start) started_.insert(start->slot->size());
  return start;
}

std::optional<Packer::Start> Packer::choose(double now) {
  while (true) {
    study_.stop_unwanted(now);
    while (looks_far_ahead() && may_create() && study_.plan_ahead(now)) continue;
    if (const auto start = take_ready_hold()) return start;
    if (pool_.free_ranks() == 0) return std::nullopt;
    if (const auto start = take_test(now)) return start;

    // While there is room in the queue, new trials may overtake for a while, so that large trials
    // gather and share one wait for their ranks.
    const bool creates = !looks_far_ahead() && may_create();
    std::vector<Line> waiting = lines();
    const bool lets_overtake = creates && study_.new_trials().remain() && may_overtake(waiting);
    if (!lets_overtake && hold_for_first(waiting, now)) {
      overtakings_ = 0;
      continue;
    }
    std::ranges::stable_sort(waiting, std::greater{}, [&](const Line& line) {
      return line.ranks * (pool_.shares_gpus() ? line.gpu_share : 1);
    });
    for (const Line& line : waiting) {
      const Slot* slot = free_slot_for(line, now);
      if (slot == nullptr) continue;
      overtakings_ = waiting.size() > 1 ? overtakings_ + 1 : 0;
      return Start{line.queue->begin()->second, slot, line.gpu_share};
    }
    if (!creates || !study_.plan_ahead(now)) return std::nullopt;
  }
}

void Packer::review(double now) {
  for (const int number : std::set(study_.health().broken())) {
    const Slot* broken = pool_.with_number(number);
    if (broken == nullptr) continue;
    for (const Slot* other : pool_.all_with_rank(broken->ranks.front())) {
      const auto has = [&](int rank) { return std::ranges::count(other->ranks, rank) > 0; };
      if (other->state != SlotState::idle || !std::ranges::all_of(broken->ranks, has)) continue;
      study_.retry(study_.health().mark_broken(other->number));
      pool_.close(*other);
    }
  }
  for (auto& [demand, slots] : holds_) {
    const double share = sizing_.share_for(demand);
    std::erase_if(slots, [&](const Slot* slot) {
      pool_.unhold(*slot, share);
      const bool stays = pool_.can_hold(*slot, share) && study_.takes_work(slot->number, now);
      if (stays) pool_.hold(*slot, share);
      return !stays;
    });
  }
}

}  // namespace hpsweep

#include "sweep/control/slot_pool.hpp"

#include <algorithm>
#include <utility>

#include "core/base/gpus_per_rank.hpp"
#include "core/base/invariant.hpp"

namespace hpsweep {
namespace {

constexpr bool may_follow(SlotState from, SlotState to) {
  using enum SlotState;
  switch (to) {
    case idle: return from == awaiting_cause || from == awaiting_release || from == stuck;
    case running: return from == idle;
    case awaiting_cause:
    case awaiting_release: return from == running;
    case stuck: return from == awaiting_release;
    case closed: return from != running && from != awaiting_cause;
  }
  return false;
}

}  // namespace

SlotPool::SlotPool(int first_number, const std::vector<std::vector<int>>& slots, int ranks,
                   const GpuSharing& sharing)
    : first_number_(first_number),
      least_share_(sharing.least_share),
      ranks_(ranks),
      obstacles_(slots.size()) {
  for (const std::vector<int>& members : slots) slots_.push_back({first_number++, members});
  for (const Slot& slot : slots_) {
    for (const int rank : slot.ranks) ranks_.at(rank).slots.push_back(&slot);
    Size& size = sizes_[slot.size()];
    ++size.open;
    place_in_free_.push_back(size.free.insert(size.free.end(), &slot));
  }
  for (int number = 0; number < ranks; ++number) {
    Rank& rank = ranks_[number];
    if (rank.slots.empty()) continue;
    rank.latest = rank.slots.front();
    ++free_ranks_;
    if (sharing.gpu_of_rank.empty()) continue;
    rank.gpu = sharing.gpu_of_rank.at(number);
    if (rank.gpu >= std::ssize(gpus_)) gpus_.resize(rank.gpu + 1);
    gpus_.at(rank.gpu).ranks.push_back(number);
  }
}

// If the user has put more ranks on a GPU than the least share allows, they may all train at once.
double SlotPool::part_of_gpu(const Rank& rank, double gpu_share) const {
  const double crowding = least_share_ * static_cast<double>(gpus_[rank.gpu].ranks.size());
  return gpu_share >= 1 ? 1 : std::max(gpu_share, least_share_) / std::max(crowding, 1.0);
}

bool SlotPool::fits_beside(const Rank& rank, double gpu_share, double others) const {
  // Nothing goes beside a whole GPU, however small its share.
  const double part = part_of_gpu(rank, gpu_share);
  return others + part <= (part == 1 || others > 1 - 1e-9 ? 1 + 1e-9 : gpu_share_rounding);
}

void SlotPool::count_obstacle(const Slot& slot, int change) {
  const int index = index_of(slot);
  std::list<const Slot*>& free = sizes_.at(slot.size()).free;
  if (obstacles_[index] == 0) free.erase(place_in_free_[index]);
  obstacles_[index] += change;
  if (obstacles_[index] == 0) place_in_free_[index] = free.insert(free.end(), &slot);
}

// And the other ranks on its GPU, whose room may have changed.
void SlotPool::count_again(int rank) {
  const auto count = [&](Rank& it) {
    const bool is_free =
        !it.is_taken && !it.is_held && !it.is_lost &&
        (it.gpu < 0 || fits_beside(it, least_share_, gpus_[it.gpu].taken + gpus_[it.gpu].held));
    if (std::exchange(it.is_free, is_free) == is_free || it.slots.empty()) return;
    free_ranks_ += is_free ? 1 : -1;
    for (const Slot* slot : it.slots) count_obstacle(*slot, is_free ? -1 : 1);
  };
  if (ranks_[rank].gpu < 0) return count(ranks_[rank]);
  for (const int neighbour : gpus_[ranks_[rank].gpu].ranks) count(ranks_[neighbour]);
}

void SlotPool::set_taken(int rank, bool is_taken, double gpu_share) {
  Rank& it = ranks_.at(rank);
  invariant(it.is_taken != is_taken, "a rank is in one run at a time");
  it.is_taken = is_taken;
  if (is_taken) it.gpu_share = gpu_share;
  if (it.gpu >= 0) gpus_[it.gpu].taken += (is_taken ? 1 : -1) * part_of_gpu(it, it.gpu_share);
  count_again(rank);
}

void SlotPool::change_hold(const Slot& slot, double gpu_share, bool holds) {
  for (const int rank : slot.ranks) {
    Rank& it = ranks_[rank];
    it.is_held = holds;
    if (it.gpu >= 0) gpus_[it.gpu].held += (holds ? 1 : -1) * part_of_gpu(it, gpu_share);
    count_again(rank);
  }
}

void SlotPool::occupy(const Slot& slot, double gpu_share) {
  enter(slot, SlotState::running);
  for (const int rank : slot.ranks) {
    ranks_[rank].latest = &slot;
    set_taken(rank, true, gpu_share);
  }
}

void SlotPool::run_ended(const Slot& slot) {
  invariant(slot.trains(), "a run ends once");
  enter(slot, slot.state == SlotState::running ? SlotState::awaiting_release : SlotState::idle);
}

void SlotPool::ranks_left(const Slot& slot) {
  invariant(slot.state != SlotState::awaiting_cause, "the ranks leave a run once");
  enter(slot, slot.state == SlotState::running ? SlotState::awaiting_cause : SlotState::idle);
}

void SlotPool::take_rank(int rank, const Slot& closed) {
  ranks_.at(rank).latest = &closed;
  set_taken(rank, true, 1);
}

void SlotPool::rank_returned(int rank) {
  const Rank& it = ranks_.at(rank);
  if (it.is_taken && it.latest->state == SlotState::closed) set_taken(rank, false);
}

void SlotPool::lose_rank(int rank) {
  ranks_.at(rank).is_lost = true;
  count_again(rank);
  for (const Slot* slot : ranks_[rank].slots) {
    if (slot->state == SlotState::idle) close(*slot);
  }
}

void SlotPool::enter(const Slot& slot, SlotState next) {
  invariant(may_follow(slot.state, next), "a slot takes only the transitions that it has");
  if (slot.state == next) return;
  if (slot.trains()) --training_;
  slots_.at(index_of(slot)).state = next;
  if (slot.trains()) ++training_;
  if (next == SlotState::closed) {
    --sizes_.at(slot.size()).open;
    count_obstacle(slot, 1);
  }
  if (next != SlotState::idle) return;
  for (const int rank : slot.ranks) set_taken(rank, false);
  if (std::ranges::any_of(slot.ranks, [&](int rank) { return ranks_[rank].is_lost; })) close(slot);
}

int SlotPool::count_busy(const Slot& slot, double gpu_share) const {
  return static_cast<int>(std::ranges::count_if(slot.ranks, [&](int rank) {
    const Rank& it = ranks_[rank];
    return it.is_taken || (it.gpu >= 0 && !fits_beside(it, gpu_share, gpus_[it.gpu].taken));
  }));
}

bool SlotPool::can_hold(const Slot& slot, double gpu_share) const {
  const auto hangs = [&](int rank) {
    const Rank& it = ranks_[rank];
    return it.is_taken &&
           (it.latest->state == SlotState::stuck || it.latest->state == SlotState::closed);
  };
  return slot.state != SlotState::closed && std::ranges::none_of(slot.ranks, [&](int rank) {
           const Rank& it = ranks_[rank];
           if (it.is_held || it.is_lost || hangs(rank)) return true;
           if (it.gpu < 0) return false;
           double lasting = gpus_[it.gpu].held;
           for (const int neighbour : gpus_[it.gpu].ranks)
             lasting += hangs(neighbour) ? part_of_gpu(it, ranks_[neighbour].gpu_share) : 0;
           return !fits_beside(it, gpu_share, lasting);
         });
}

bool SlotPool::has_room(const Slot& slot, double gpu_share) const {
  return gpus_.empty() || std::ranges::all_of(slot.ranks, [&](int rank) {
           const Rank& it = ranks_[rank];
           return fits_beside(it, gpu_share, gpus_[it.gpu].taken + gpus_[it.gpu].held);
         });
}

double SlotPool::ranks_taken_by(const Slot& slot, double gpu_share) const {
  if (gpus_.empty() || gpu_share <= least_share_) return slot.size();
  double taken = 0;
  for (const int rank : slot.ranks) {
    const Rank& it = ranks_[rank];
    taken +=
        std::max(1.0, part_of_gpu(it, gpu_share) * static_cast<double>(gpus_[it.gpu].ranks.size()));
  }
  return taken;
}

bool SlotPool::overlaps_another(const Slot& slot) const {
  return std::ranges::any_of(slot.ranks, [&](int rank) { return ranks_[rank].slots.size() > 1; });
}

std::vector<int> SlotPool::sizes() const {
  std::vector<int> open;
  for (const auto& [ranks, size] : sizes_) {
    if (size.open > 0) open.push_back(ranks);
  }
  return open;
}

const std::list<const Slot*>& SlotPool::free(int size) const {
  static const std::list<const Slot*> none;
  const auto found = sizes_.find(size);
  return found == sizes_.end() ? none : found->second.free;
}

const Slot* SlotPool::with_number(int number) const {
  const int index = number - first_number_;
  return index >= 0 && index < std::ssize(slots_) ? &slots_[index] : nullptr;
}

}  // namespace hpsweep

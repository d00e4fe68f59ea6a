#include "launcher/worker/run/saving_slot.hpp"

#include <algorithm>
#include <utility>

#include "core/base/backoff.hpp"
#include "core/base/fields.hpp"

namespace hpsweep {

int SavingSlot::ranks_on_this_node() const {
  return std::ranges::count(context_.slot(), context_.placement.self.node, &slurm::RankPlan::node);
}

std::vector<std::string> SavingSlot::gather(std::string text) {
  return context_.comm().gather(step(), std::move(text));
}

std::string SavingSlot::scatter(std::vector<std::string> texts) {
  return context_.comm().scatter(step(), std::move(texts));
}

void SavingSlot::send(int rank, const Fingerprint& part) const {
  context_.world.send(context_.slot()[rank].rank, between_writers,
                      encode(News{run_id_, this->rank(), part}));
}

// A cancelled run may have left news behind. Within a run, all of one checkpoint's is taken before
// the next checkpoint begins.
std::optional<SavingSlot::News> SavingSlot::await_news() const {
  for (const Backoff backoff; !is_cancelled(); backoff.pause()) {
    while (const auto message = context_.world.receive(between_writers)) {
      if (const auto news = decode<News>(message->bytes); news.run_id == run_id_) return news;
    }
  }
  return std::nullopt;
}

void SavingSlot::tell_of_part(const Fingerprint& part) const { send(0, part); }

std::map<int, Fingerprint> SavingSlot::await_parts(const std::set<int>& ranks) const {
  std::map<int, Fingerprint> parts;
  while (parts.size() < ranks.size()) {
    const auto news = await_news();
    if (!news) throw TrialOver();
    parts[news->rank] = news->part;
  }
  return parts;
}

void SavingSlot::tell_of_commit() const {
  for (int rank = 1; rank < size(); ++rank) send(rank, {});
}

}  // namespace hpsweep

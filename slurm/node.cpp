#include "slurm/node.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/gpus_per_rank.hpp"
#include "core/base/text.hpp"

namespace hpsweep::slurm {

std::vector<Rank*> Node::workers() const {
  std::vector<Rank*> working = ranks;
  std::erase_if(working, [](const Rank* rank) { return !rank->works; });
  return working;
}

std::vector<Cpu> Node::cpus() const {
  std::vector<Cpu> all;
  for (const MaskGroup& group : groups) all.insert(all.end(), group.cpus.begin(), group.cpus.end());
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

int Node::count_visible_gpus() const {
  std::set<std::string_view> uuids;
  for (const Rank* rank : ranks) {
    for (const Gpu& gpu : rank->visible()) uuids.insert(gpu.uuid);
  }
  return static_cast<int>(uuids.size());
}

std::string ranks_on(const Node& node, const std::vector<Rank*>& ranks) {
  std::vector<int> numbers(ranks.size());
  std::ranges::transform(ranks, numbers.begin(), [](const Rank* rank) { return rank->plan->rank; });
  return ranks_text(numbers) + " on " + node.name;
}

int gpus_each_rank_sees(double gpus_per_rank) {
  return static_cast<int>(std::min(std::ceil(gpus_per_rank), 1e6));
}

std::int64_t gpus_for(std::int64_t ranks, std::int64_t ranks_per_trial, double gpus_per_rank) {
  const int per_gpu = ranks_per_gpu(gpus_per_rank);
  // Two ranks of one trial never share a GPU.
  return std::max((ranks + per_gpu - 1) / per_gpu, std::min(ranks, ranks_per_trial)) *
         gpus_each_rank_sees(gpus_per_rank);
}

std::int64_t ranks_fitting(std::int64_t gpus, double gpus_per_rank) {
  return std::max<std::int64_t>(
      1, gpus * ranks_per_gpu(gpus_per_rank) / gpus_each_rank_sees(gpus_per_rank));
}

std::optional<int> threads_in(const Rank& rank, const std::string& variable) {
  const std::string text = text_of(rank.facts->environment, variable);
  const auto threads = parse_number<int>(trim(split(text, ',').front()));
  return threads.value_or(0) > 0 ? threads : std::nullopt;
}

}  // namespace hpsweep::slurm

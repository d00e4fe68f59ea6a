#include <algorithm>
#include <map>

#include <tuple>
#include "slurm/node.hpp"

namespace hpsweep::slurm {
namespace {

// A rank's view of the node's GPUs. They are told apart by UUID, since cgroups renumber them.
struct GpuRequest {
  struct Option {
    int* users;
    Distance distance;
  };
  Rank* rank;
  std::vector<Option> options;  // By ordinal.
  std::size_t wanted;

  [[nodiscard]] bool satisfied() const { return rank->plan->gpus.size() == wanted; }

  void choose(int most_users, Distance reach) {
    RankPlan& plan = *rank->plan;
    for (int ordinal = 0; ordinal < std::ssize(options) && !satisfied(); ++ordinal) {
      const Option& option = options[ordinal];
      if (*option.users >= most_users || option.distance > reach) continue;
      if (std::ranges::count(plan.gpus, ordinal) > 0) continue;
      ++*option.users;
      plan.gpus.push_back(ordinal);
      plan.gpu_uuids.push_back(rank->visible()[ordinal].uuid);
    }
  }
};

std::vector<Place> places_of(const std::vector<Cpu>& cpus) {
  std::vector<Place> places;
  for (const Cpu& cpu : cpus) {
    if (places.empty() || places.back() != cpu.place) places.push_back(cpu.place);
  }
  return places;
}

}  // namespace

void assign_gpus(Node& node, double gpus_per_rank) {
  if (gpus_per_rank <= 0) return;
  std::map<std::string_view, int> users;
  std::vector<GpuRequest> requests;
  for (const MaskGroup& group : node.groups) {
    const std::vector<Place> places = places_of(group.cpus);
    for (Rank* rank : group.ranks) {
      if (!rank->works) continue;
      GpuRequest request{.rank = rank};
      for (const Gpu& gpu : rank->visible()) {
        Distance nearest = Distance::far;
        for (const Place place : places) nearest = std::min(nearest, distance(place, gpu.place));
        request.options.push_back({&users[gpu.uuid], nearest});
      }
      request.wanted =
          std::min<std::size_t>(gpus_each_rank_sees(gpus_per_rank), request.options.size());
      requests.push_back(std::move(request));
    }
  }
  // Those with the least choice go first.
  std::ranges::sort(requests, {}, [](const GpuRequest& request) {
    return std::pair(request.options.size(), request.rank->plan->rank);
  });
  // Every GPU gets its nth rank before any gets one more, and near ranks choose before far ones.
  for (int most_users = 1; !requests.empty(); ++most_users) {
    for (const Distance reach : {Distance::same_numa, Distance::same_socket, Distance::far}) {
      for (GpuRequest& request : requests) request.choose(most_users, reach);
    }
    std::erase_if(requests, [](const GpuRequest& request) { return request.satisfied(); });
  }
}

std::vector<Rank*> interleave_by_gpu(const Node& node) {
  std::map<std::string_view, std::size_t> group_of_gpu;
  std::vector<std::vector<Rank*>> groups;
  for (Rank* rank : node.workers()) {
    std::size_t group = groups.size();
    if (rank->gpu() != nullptr)
      group = group_of_gpu.try_emplace(rank->gpu()->uuid, group).first->second;
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(rank);
  }
  // With the largest group first, the last round stops short without breaking the cycle.
  // SLURM deals ranks out to the sockets in turn, so their numbers say nothing of their GPUs'
  // places.
  std::ranges::sort(groups, {}, [](const std::vector<Rank*>& group) {
    const Gpu* gpu = group.front()->gpu();
    return std::tuple(-std::ssize(group), gpu ? gpu->place : Place(),
                      gpu ? std::string_view(gpu->pci) : "", group.front()->plan->rank);
  });
  std::vector<Rank*> order;
  for (std::size_t round = 0; !groups.empty() && round < groups.front().size(); ++round) {
    for (const auto& group : groups) {
      if (round < group.size()) order.push_back(group[round]);
    }
  }
  return order;
}

}  // namespace hpsweep::slurm

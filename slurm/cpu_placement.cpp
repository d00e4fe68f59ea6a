#include <algorithm>
#include <unordered_map>

#include "slurm/node.hpp"

namespace hpsweep::slurm {
namespace {

using Cpus = std::vector<Cpu>;

// Compares cores with SLURM's CPUs, since a site may count either cores or hardware threads.
bool is_confined(const Node& node) {
  const RankFacts& facts = *node.ranks.front()->facts;
  const bool by_quota = facts.cpu_quota && *facts.cpu_quota <= node.granted_cpus;
  const bool by_cpuset = facts.cpuset_cores <= node.granted_cpus;
  return node.granted_cpus == 0 || by_quota || by_cpuset;
}

// Brings the group inside the cores that srun granted. False if it is outside and must stay.
bool keep_inside(MaskGroup& group, bool bind) {
  const Cpus granted = group.ranks.front()->facts->granted.unpack();
  if (granted.empty()) return true;
  Cpus inside = group.cpus;
  const auto outside = std::erase_if(inside, [&](const Cpu& cpu) {
    return std::ranges::count(granted, cpu.core, &Cpu::core) == 0;
  });
  if (outside == 0) return true;
  if (!bind) return false;
  group.cpus = inside.size() < group.ranks.size() ? granted : inside;
  group.moved = true;
  return true;
}

// Whole cores if there is one for each rank, else single hardware threads.
std::vector<Cpus> split_into_units(const Cpus& cpus, int ranks) {
  const bool whole_cores = count_cores(cpus) >= ranks;
  std::vector<Cpus> units;
  for (const Cpu& cpu : cpus) {
    if (!whole_cores || units.empty() || units.back().front().core != cpu.core)
      units.emplace_back();
    units.back().push_back(cpu);
  }
  return units;
}

// Equal parts. All ranks take what is nearest to their GPU before any takes what is further.
std::vector<Cpus> divide(const Cpus& cpus, const std::vector<Rank*>& ranks) {
  std::vector<Cpus> units = split_into_units(cpus, static_cast<int>(ranks.size()));
  std::vector<Cpus> parts(ranks.size());
  std::vector<std::size_t> wanted(ranks.size(), units.size() / ranks.size());
  for (std::size_t i = 0; i < units.size() % ranks.size(); ++i) ++wanted[i];
  for (const Distance reach : {Distance::same_numa, Distance::same_socket, Distance::far}) {
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      const Place home = ranks[i]->gpu() != nullptr ? ranks[i]->gpu()->place : Place{};
      for (auto unit = units.begin(); unit != units.end() && wanted[i] > 0; ++unit) {
        if (unit->empty() || distance(unit->front().place, home) > reach) continue;
        parts[i].insert(parts[i].end(), unit->begin(), unit->end());
        unit->clear();
        --wanted[i];
      }
    }
  }
  return parts;
}

// Workers and the CPUs on which they end up.
std::vector<MaskGroup> place_workers(const Node& node, bool bind) {
  std::vector<MaskGroup> placed;
  for (const MaskGroup& group : node.groups) {
    const std::vector<int> ids = ids_of(group.cpus);
    std::vector<Rank*> workers;
    for (Rank* rank : group.ranks) {
      rank->plan->cpus = ids;
      rank->plan->bind = group.moved;
      if (rank->works) workers.push_back(rank);  // An idle rank sleeps, and needs no core.
    }
    // With too few CPUs the kernel balances better than pinning would. And where the job's CPUs
    // are unknown, pinning could hold a rank on one of another job's.
    if (!bind || node.outside || workers.size() < 2 || workers.size() > group.cpus.size()) {
      placed.push_back({.cpus = group.cpus, .ranks = workers});
      continue;
    }
    std::vector<Cpus> parts = divide(group.cpus, workers);
    for (std::size_t i = 0; i < workers.size(); ++i) {
      workers[i]->plan->cpus = ids_of(parts[i]);
      workers[i]->plan->bind = true;
      placed.push_back({.cpus = std::move(parts[i]), .ranks = {workers[i]}});
    }
  }
  return placed;
}

// For each group, the cores or CPUs that fall to one rank when each is split among its users.
std::vector<double> fair_shares(const std::vector<MaskGroup>& groups, int Cpu::* unit) {
  std::vector<std::vector<int>> units;
  std::unordered_map<int, std::size_t> users;
  for (const MaskGroup& group : groups) {
    std::vector<int>& own = units.emplace_back();
    for (const Cpu& cpu : group.cpus) {
      if (!own.empty() && own.back() == cpu.*unit) continue;
      own.push_back(cpu.*unit);
      users[cpu.*unit] += group.ranks.size();
    }
  }
  std::vector<double> shares(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].ranks.empty()) continue;
    for (const int id : units[i]) shares[i] += 1.0 / static_cast<double>(users[id]);
  }
  return shares;
}

}  // namespace

void group_by_mask(Node& node, bool bind) {
  for (Rank* rank : node.ranks) {
    const auto same = std::ranges::find_if(node.groups, [&](const MaskGroup& group) {
      return group.ranks.front()->facts->mask == rank->facts->mask;
    });
    if (same == node.groups.end()) {
      node.groups.push_back({.cpus = rank->facts->mask.unpack(), .ranks = {rank}});
    } else {
      same->ranks.push_back(rank);
    }
  }
  if (is_confined(node)) return;
  for (MaskGroup& group : node.groups) node.outside |= !keep_inside(group, bind);
  node.outside |= count_cores(node.cpus()) > node.granted_cpus;
}

void assign_cpus(Node& node, bool bind) {
  const std::vector<MaskGroup> placed = place_workers(node, bind);
  const std::vector<double> cores = fair_shares(placed, &Cpu::core);
  const std::vector<double> cpus = fair_shares(placed, &Cpu::id);
  const auto workers = static_cast<double>(node.workers().size());
  for (std::size_t i = 0; i < placed.size(); ++i) {
    for (Rank* rank : placed[i].ranks) {
      double limit = rank->facts->cpu_quota.value_or(cpus[i] * workers) / workers;
      if (node.outside) limit = std::min(limit, node.granted_cpus / workers);
      const auto whole = [&](double share) {
        return std::max(1, static_cast<int>(std::min(share, limit) + 1e-6));
      };
      rank->cpu_share = whole(cpus[i]);
      const int own = whole(cores[i]);
      rank->plan->threads = std::min(own, threads_in(*rank, "OMP_NUM_THREADS").value_or(own));
    }
  }
}

}  // namespace hpsweep::slurm

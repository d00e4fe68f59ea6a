#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "core/base/text.hpp"
#include "slurm/lists.hpp"
#include "slurm/node.hpp"

namespace hpsweep::slurm {
namespace {

using Users = std::map<std::string_view, std::vector<Rank*>>;  // By the GPU's UUID.

const char* gpu_list_name(const Rank& rank) {
  return rank.facts->gpus.amd ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
}

int gpus_needed(const Node& node, double gpus_per_rank) {
  return static_cast<int>(gpus_for(std::ssize(node.workers()), 1, gpus_per_rank));
}

std::optional<Finding> check_missing(const Node& node, double gpus_per_rank) {
  std::vector<Rank*> ranks = node.workers();
  std::erase_if(ranks, [&](const Rank* rank) {
    return std::ssize(rank->visible()) >= gpus_each_rank_sees(gpus_per_rank);
  });
  if (ranks.empty()) return std::nullopt;
  const RankFacts& facts = *ranks.front()->facts;
  const Allocation& job = ranks.front()->allocation;
  const auto seen = std::ssize(facts.gpus.devices);
  const int needed = gpus_needed(node, gpus_per_rank);

  std::string message = fmt::format("trial.gpus_per_rank is {:g}, but {} can use {}", gpus_per_rank,
                                    ranks_on(node, ranks), count_of(seen, "GPU"));
  if (job.in_job()) message += fmt::format("; SLURM grants {} there", job.gpus_on_node);
  for (const char* name : std::span(gpu_list_variables).first(facts.gpus.amd ? 3 : 1)) {
    if (const auto list = text_of(facts.environment, name); !list.empty())
      message += fmt::format("; {} is {}", name, first_line(list, 80));
  }
  if (!facts.gpus.problem.empty()) message += "; " + facts.gpus.problem;
  const std::string remedy =
      job.in_job() && job.gpus_on_node < needed ? fmt::format("ask for --gpus-per-node={}", needed)
      : job.in_job() && seen > 0                ? "pass --gpu-bind=none to srun"
      : facts.gpus.amd ? "for AMD's GPUs, run module load rocm, list them in ROCR_VISIBLE_DEVICES "
                         "alone, and check rocm-smi on that node"
                       : "check nvidia-smi and CUDA_VISIBLE_DEVICES on that node";
  return Finding{Severity::error, "gpu-missing", message,
                 fmt::format("{}, or set trial.gpus_per_rank = {}", remedy, seen)};
}

std::string remedy_for_crowding(const Node& node, const Rank& rank, double gpus_per_rank) {
  const auto listed = parse_gpu_list(text_of(rank.facts->environment, "CUDA_VISIBLE_DEVICES"));
  if (listed.size() > rank.visible().size() && listed.front().starts_with("MIG-")) {
    return "pass --gpus-per-task=1 to srun: a process can use only the first of its MIG instances";
  }
  const int gpus = node.count_visible_gpus(), needed = gpus_needed(node, gpus_per_rank);
  const bool in_job = rank.allocation.in_job();
  if (std::max(gpus, rank.allocation.gpus_on_node) >= needed) {
    return fmt::format("let each rank see all the node's GPUs: {}leave {} alone",
                       in_job ? "pass --gpu-bind=none to srun, and " : "", gpu_list_name(rank));
  }
  const auto ranks = static_cast<int>(node.workers().size());
  const int crowd = (ranks + gpus - 1) / gpus;
  const double share =
      crowd == 1 ? std::floor(1.0 * gpus / ranks) : std::floor(1000.0 / crowd) / 1000;
  const std::int64_t fitting = ranks_fitting(gpus, gpus_per_rank);
  return fmt::format(
      "{}, or set trial.gpus_per_rank = {:g}",
      in_job ? fmt::format("ask for --gpus-per-node={} or --ntasks-per-node={}", needed, fitting)
             : fmt::format("start fewer ranks (mpirun -np {})", fitting),
      share);
}

std::optional<Finding> check_shared(const Node& node, const Users& users, double gpus_per_rank) {
  for (const auto& [uuid, ranks] : users) {
    if (std::ssize(ranks) <= ranks_per_gpu(gpus_per_rank)) continue;
    return Finding{Severity::error, "gpu-shared",
                   fmt::format("{} has {} for {}: {} would run on {}, where trial.gpus_per_rank = "
                               "{:g} allows {}",
                               node.name, count_of(node.count_visible_gpus(), "usable GPU"),
                               count_of(std::ssize(node.workers()), "rank"), ranks.size(), uuid,
                               gpus_per_rank, ranks_per_gpu(gpus_per_rank)),
                   remedy_for_crowding(node, *ranks.front(), gpus_per_rank)};
  }
  for (const auto& [uuid, ranks] : users) {
    std::map<int, Rank*> by_slot;
    for (Rank* rank : ranks) {
      const auto [first, is_new] = by_slot.try_emplace(rank->plan->slots.back(), rank);
      if (is_new) continue;
      const auto together = std::ranges::count(node.workers(), first->first, [](const Rank* other) {
        return other->plan->slots.back();
      });
      return Finding{
          Severity::error, "gpu-shared",
          fmt::format("{} train one trial but would share {}, which NCCL refuses; the node has {}",
                      ranks_on(node, {first->second, rank}), uuid,
                      count_of(node.count_visible_gpus(), "usable GPU")),
          fmt::format("ask for --gpus-per-node={} or more, or lower trial.ranks", together)};
    }
  }
  return std::nullopt;
}

std::optional<Finding> check_exclusive(const Node& node, const Users& users) {
  for (const auto& [uuid, ranks] : users) {
    if (ranks.size() < 2 || !ranks.front()->gpu()->exclusive) continue;
    return Finding{
        Severity::error, "gpu-exclusive",
        fmt::format("{} would share {}, which is in exclusive-process mode and has no MPS, so only "
                    "one of them could use it",
                    ranks_on(node, ranks), uuid),
        "start MPS before hpsweep with nvidia-cuda-mps-control -d or your site's flag, or set "
        "trial.gpus_per_rank = 1 and start one rank for each GPU"};
  }
  return std::nullopt;
}

// Only GPUs that SLURM has granted count as idle, so a workstation's spare GPUs raise no warning.
std::optional<Finding> check_idle(const Node& node, const Users& users, double gpus_per_rank) {
  const int granted = node.allocation().gpus_on_node;
  const int usable = gpus_per_rank > 0 ? std::min(granted, node.count_visible_gpus()) : granted;
  const auto used = std::ssize(users);
  if (used >= usable) return std::nullopt;
  return Finding{
      Severity::warning, "idle-gpus",
      fmt::format("the ranks use {} of the {} granted on {}", used, count_of(granted, "GPU"),
                  node.name),
      gpus_per_rank > 0
          ? fmt::format("start a rank for each with srun --ntasks-per-node={}, or ask for "
                        "--gpus-per-node={}",
                        std::max(1, granted / gpus_each_rank_sees(gpus_per_rank)), used)
          : "set trial.gpus_per_rank = 1, or leave out --gpus-per-node"};
}

// Judged by the masks that the ranks came with: within those, placement has done what it can.
std::optional<Finding> check_numa(const Node& node) {
  std::vector<Rank*> ranks;
  int socket = 0;
  for (const MaskGroup& group : node.groups) {
    for (Rank* rank : group.ranks) {
      const auto is_far = [&](const Cpu& cpu) {
        return distance(cpu.place, rank->gpu()->place) == Distance::far;
      };
      if (rank->gpu() == nullptr || group.cpus.empty()) continue;
      if (!std::ranges::all_of(group.cpus, is_far)) continue;
      if (ranks.empty()) socket = group.cpus.front().place.socket;
      ranks.push_back(rank);
    }
  }
  if (ranks.empty()) return std::nullopt;
  const Rank& first = *ranks.front();
  return Finding{
      Severity::warning, "numa",
      fmt::format("cores and GPU are on different sockets for {}: rank {} has CPUs {} on socket "
                  "{}, and GPU {} on socket {}",
                  ranks_on(node, ranks), first.plan->rank, ranges_text(first.plan->cpus), socket,
                  first.gpu()->pci, first.gpu()->place.socket),
      first.allocation.launch == Launch::mpirun
          ? "pass --bind-to none to mpirun"
          : "ask for --gres-flags=enforce-binding, or pass --cpu-bind=none --gpu-bind=none to srun "
            "on whole nodes"};
}

std::optional<Finding> check_mig(const Node& node) {
  std::map<std::pair<int, std::string>, Rank*> by_card;
  for (Rank* rank : node.workers()) {
    if (rank->gpu() == nullptr || !rank->gpu()->uuid.starts_with("MIG-")) continue;
    const auto [first, is_new] =
        by_card.try_emplace({rank->plan->slots.back(), rank->gpu()->pci}, rank);
    if (is_new) continue;
    return Finding{
        Severity::warning, "gpu-isolated",
        fmt::format("{} train one trial on MIG instances of one card, which NCCL refuses",
                    ranks_on(node, {first->second, rank})),
        "ask for whole GPUs, or set trial.ranks = 1"};
  }
  return std::nullopt;
}

std::optional<Finding> check_isolated(const Node& node) {
  std::map<int, std::vector<Rank*>> slots;
  for (Rank* rank : node.workers()) {
    if (rank->gpu() == nullptr || rank->gpu()->uuid.starts_with("MIG-")) continue;
    slots[rank->plan->slots.back()].push_back(rank);
  }
  for (const auto& [slot, ranks] : slots) {
    for (const Rank* rank : ranks) {
      const auto seen = std::ranges::count_if(ranks, [&](const Rank* peer) {
        return std::ranges::count(rank->visible(), peer->gpu()->uuid, &Gpu::uuid) > 0;
      });
      if (seen == std::ssize(ranks)) continue;
      return Finding{
          Severity::warning, "gpu-isolated",
          fmt::format("{} train one trial, but rank {} sees {} of their {} GPUs, so NCCL may fail",
                      ranks_on(node, ranks), rank->plan->rank, seen, ranks.size()),
          rank->allocation.in_job()
              ? "ask for --gpus-per-node in place of --gpus-per-task, or pass --gpu-bind=none"
              : fmt::format("give all ranks the same {}", gpu_list_name(*rank))};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Finding> check_gpus(const Node& node, double gpus_per_rank) {
  if (const auto missing = check_missing(node, gpus_per_rank)) return {*missing};
  Users users;
  for (Rank* rank : node.ranks) {
    for (const std::string& uuid : rank->plan->gpu_uuids) users[uuid].push_back(rank);
  }
  const auto mig = check_mig(node);
  std::vector<Finding> findings;
  for (const auto& finding : {check_shared(node, users, gpus_per_rank),
                              check_exclusive(node, users), check_idle(node, users, gpus_per_rank),
                              check_numa(node), mig ? mig : check_isolated(node)}) {
    if (finding) findings.push_back(*finding);
  }
  return findings;
}

}  // namespace hpsweep::slurm

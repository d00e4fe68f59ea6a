#include "slurm/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/base/text.hpp"
#include "slurm/node.hpp"
#include "slurm/rank_checks.hpp"

namespace hpsweep::slurm {
namespace {

using GrantedNodes = std::map<std::string, int>;

std::string slurm_name(const Node& node) {
  const std::string& name = node.allocation().node;
  return name.empty() ? node.name.substr(0, node.name.find('.')) : name;
}

// In the order of their lowest ranks.
std::vector<Node> group_by_node(std::vector<Rank>& ranks, const GrantedNodes& granted) {
  std::vector<Node> nodes;
  std::map<std::string_view, std::size_t> index;
  for (Rank& rank : ranks) {
    const auto [entry, is_new] = index.try_emplace(rank.facts->host, nodes.size());
    if (is_new) nodes.push_back({.name = rank.facts->host});
    nodes[entry->second].ranks.push_back(&rank);
  }
  for (Node& node : nodes) {
    const auto entry = granted.find(slurm_name(node));
    node.granted_cpus =
        std::max(node.allocation().cpus_on_node, entry == granted.end() ? 0 : entry->second);
    node.job_cpus_per_task = ranks.front().facts->job_cpus_per_task;
  }
  return nodes;
}

// GPUs that were granted count even if no rank can use them: that is an error, not a CPU job.
// Without device cgroups a CPU job sees the GPUs of other jobs, but SLURM then lists none for it.
bool has_gpus(const Rank& rank, const Request& request) {
  if (rank.allocation.gpus_on_node > 0) return true;
  if (rank.facts->gpus.amd && !request.takes_amd_gpus) return false;
  const auto is_set = [&](const char* name) { return rank.facts->environment.contains(name); };
  return !rank.visible().empty() &&
         (!rank.allocation.in_job() || std::ranges::any_of(gpu_list_variables, is_set));
}

// Where SLURM does not manage the GPUs, a job that has a whole node has its GPUs too.
std::optional<Finding> check_ungranted_gpus(const std::vector<Node>& nodes, const Plan& plan,
                                            const Request& request) {
  if (request.gpus_per_rank || plan.gpus_per_rank > 0) return std::nullopt;
  for (const Node& node : nodes) {
    const int gpus = node.count_visible_gpus();
    if (gpus == 0 || node.granted_cpus < node.ranks.front()->facts->machine_cpus) continue;
    return Finding{Severity::warning, "idle-gpus",
                   fmt::format("the trials run on the CPU, since SLURM grants none of the {} on {}",
                               count_of(gpus, "GPU"), node.name),
                   fmt::format("ask for --gpus-per-node={}; if they come with the node, set "
                               "trial.gpus_per_rank = 1, or 0 to leave them",
                               gpus)};
  }
  return std::nullopt;
}

// Under srun the step is all that counts, since other steps may use the rest of the job.
std::optional<Finding> check_idle_nodes(const std::vector<Node>& nodes, GrantedNodes unused) {
  const Allocation& job = nodes.front().allocation();
  if (job.launch == Launch::srun || job.launch == Launch::flux) return std::nullopt;
  for (const std::string& name : nodes.front().ranks.front()->facts->other_job_nodes)
    unused[name] = 0;
  const auto granted = std::ssize(unused);
  for (const Node& node : nodes) unused.erase(slurm_name(node));
  // Where ranks are on enough hosts, a name left over is one that SLURM spells differently.
  const bool on_login_node = job.launch == Launch::plain && job.node.empty();
  if (unused.empty() || (std::ssize(nodes) >= granted && !on_login_node)) return std::nullopt;
  const bool plain = job.launch == Launch::plain;
  return Finding{Severity::warning, "idle-nodes",
                 fmt::format("no rank runs on {} of the job's {} ({}{}){}", unused.size(),
                             count_of(granted, "node"), unused.begin()->first,
                             unused.size() > 1 ? ", ..." : "",
                             plain ? ": hpsweep runs alone on " + nodes.front().name : ""),
                 plain ? "start it with srun: srun hpsweep CONFIG"
                 : !job.in_job()
                     ? "start it with the site's mpirun and without -np, or ask for fewer nodes"
                     : fmt::format("leave out mpirun's -np, or ask for --nodes={}", nodes.size())};
}

std::optional<Finding> check_ranks(const Plan& plan, const Allocation& job,
                                   const Request& request) {
  const char* flag = job.launch == Launch::none     ? "--ranks "
                     : job.launch == Launch::mpirun ? "--ranks or mpirun -np "
                     : job.launch == Launch::flux   ? "flux run -n "
                                                    : "srun --ntasks=";
  const int largest = plan.slots.empty() ? 0 : static_cast<int>(plan.slots.back().size());
  auto finding =
      request.smaller_sizes.empty()
          ? check_rank_count(std::ssize(plan.ranks), std::ssize(plan.slots), request, flag)
          : check_sizes(std::ssize(plan.ranks), largest, request, flag);
  if (finding || plan.ranks.size() > 1 || job.job_tasks <= 1) return finding;
  return Finding{Severity::warning, "idle-ranks",
                 fmt::format("the job has {} tasks, but hpsweep runs as 1 rank", job.job_tasks),
                 "start it with srun: srun hpsweep CONFIG"};
}

// The first node with a finding gives the numbers, and the others are counted.
std::vector<Finding> check_nodes(const std::vector<Node>& nodes, double gpus_per_rank) {
  std::vector<Finding> merged;
  std::map<std::string, std::vector<std::string>> names;
  for (const Node& node : nodes) {
    for (const auto& findings : {check_cpus(node), check_gpus(node, gpus_per_rank)}) {
      for (const Finding& finding : findings) {
        if (!names.contains(finding.code)) merged.push_back(finding);
        names[finding.code].push_back(node.name);
      }
    }
  }
  constexpr std::ptrdiff_t most_named = 3;
  for (Finding& finding : merged) {
    const std::vector<std::string>& all = names[finding.code];
    const auto others = std::ssize(all) - 1;
    if (others == 0) continue;
    finding.message +=
        fmt::format("; likewise on {} ({}{})", count_of(others, "more node"),
                    join({all.begin() + 1, all.begin() + 1 + std::min(others, most_named)}),
                    others > most_named ? ", ..." : "");
  }
  return merged;
}

std::optional<Finding> check_uneven_slots(const Plan& plan) {
  for (const std::vector<int>& slot : plan.slots) {
    std::map<std::string_view, int> counts;
    for (const int rank : slot) ++counts[plan.ranks[rank].node];
    const auto [fewest, most] =
        std::ranges::minmax_element(counts, {}, [](const auto& it) { return it.second; });
    if (fewest->second == most->second) continue;
    return Finding{
        Severity::warning, "uneven-nodes",
        fmt::format("a trial has {} on {} but {} on {}, and Lightning and HSDP need equal numbers",
                    count_of(most->second, "rank"), most->first, fewest->second, fewest->first),
        "ask for --ntasks-per-node in place of --ntasks, with a number that divides trial.ranks"};
  }
  return std::nullopt;
}

// A trial's ranks must agree on the kind of device, and trials must be comparable.
void use_gpus_everywhere_or_nowhere(Plan& plan) {
  const auto lacks_gpu = [](const RankPlan& rank) {
    return !rank.slots.empty() && rank.gpus.empty();
  };
  if (std::ranges::none_of(plan.ranks, lacks_gpu)) return;
  plan.gpus_per_rank = 0;
  for (RankPlan& rank : plan.ranks) {
    rank.gpus.clear();
    rank.gpu_uuids.clear();
  }
}

void put_in_order(std::vector<Finding>& findings) {
  const std::vector<std::string> codes = finding_codes();
  std::ranges::sort(findings, {}, [&](const Finding& finding) {
    return std::pair(finding.severity != Severity::error,
                     std::ranges::find(codes, finding.code) - codes.begin());
  });
}

}  // namespace

Plan make_plan(const std::vector<RankFacts>& facts, const Request& request) {
  Plan plan{.ranks = std::vector<RankPlan>(facts.size())};
  std::vector<Rank> ranks;
  for (int i = 0; i < std::ssize(facts); ++i) {
    plan.ranks[i] = {.rank = i, .node = facts[i].host};
    ranks.push_back({&facts[i], &plan.ranks[i], read_allocation(facts[i].environment)});
  }
  const Environment& environment = facts.at(0).environment;
  const GrantedNodes granted = job_nodes(environment);
  std::vector<Node> nodes = group_by_node(ranks, granted);

  const bool any_gpus =
      std::ranges::any_of(ranks, [&](const Rank& rank) { return has_gpus(rank, request); });
  plan.gpus_per_rank = request.gpus_per_rank.value_or(any_gpus ? 1 : 0);
  for (Node& node : nodes) group_by_mask(node, request.bind);
  form_slots(nodes, request.sizes(), plan);
  for (Node& node : nodes) assign_cpus(node, request.bind);

  if (!plan.slots.empty()) plan.findings = check_nodes(nodes, plan.gpus_per_rank);
  for (const auto& finding :
       {check_ranks(plan, ranks.front().allocation, request), check_idle_nodes(nodes, granted),
        check_ungranted_gpus(nodes, plan, request), check_uneven_slots(plan)}) {
    if (finding) plan.findings.push_back(*finding);
  }
  drop_ignored(plan.findings, request.ignore);
  put_in_order(plan.findings);
  if (!has_error(plan.findings)) use_gpus_everywhere_or_nowhere(plan);
  return plan;
}

}  // namespace hpsweep::slurm

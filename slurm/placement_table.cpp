#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include <fmt/ranges.h>
#include "core/base/text.hpp"
#include "slurm/plan.hpp"

namespace hpsweep::slurm {
namespace {

using Row = std::array<std::string, 6>;

constexpr std::size_t longest_whole = 32, head = 16, tail = 4;

// An ordinal alone misleads under cgroups, where each rank's GPU is 0.
std::string gpus_text(const RankPlan& rank) {
  if (rank.gpus.empty()) return "-";
  constexpr std::size_t uuid_prefix = 12;
  return fmt::format("{} ({}{})", ranges_text(rank.gpus),
                     rank.gpu_uuids.front().substr(0, uuid_prefix),
                     rank.gpus.size() > 1 ? ", ..." : "");
}

Row row_of(const RankPlan& rank) {
  return {std::to_string(rank.rank),
          rank.node,
          ranges_text(rank.cpus),
          rank.slots.empty() ? "-" : std::to_string(rank.threads),
          gpus_text(rank),
          rank.slots.empty() ? "idle" : fmt::to_string(fmt::join(rank.slots, ","))};
}

std::string fold_line(const Plan& plan) {
  std::set<std::string_view> nodes;
  std::size_t idle = 0;
  const std::size_t end = plan.ranks.size() - tail;
  for (std::size_t i = head; i < end; ++i) {
    nodes.insert(plan.ranks[i].node);
    if (plan.ranks[i].slots.empty()) ++idle;
  }
  return fmt::format("... ranks {}-{} on {}{}; hpsweep check --json lists all\n", head, end - 1,
                     count_of(std::ssize(nodes), "node"),
                     idle > 0 ? fmt::format(", {} of them idle", idle) : "");
}

}  // namespace

std::string placement_table(const Plan& plan) {
  const std::size_t count = plan.ranks.size();
  const bool folded = count > longest_whole;
  std::vector<Row> rows{{"rank", "node", "cpus", "threads", "gpus", "slot"}};
  for (std::size_t i = 0; i < count; ++i) {
    if (!folded || i < head || i >= count - tail) rows.push_back(row_of(plan.ranks[i]));
  }
  std::array<std::size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      table += fmt::format("{:{}}  ", row[i], widths[i]);
    }
    table += row.back() + '\n';
    if (folded && &row == &rows[head]) table += fold_line(plan);
  }
  return table;
}

}  // namespace hpsweep::slurm

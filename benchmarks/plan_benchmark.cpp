// Prints what the checks add to a start: one rank's observing, and rank 0's work for large jobs.
#include "core/base/duration.hpp"
#include "core/base/fields.hpp"
#include "tests/slurm/cluster.hpp"

int main() {
  using namespace hpsweep;
  using namespace hpsweep::slurm;
  double began = steady_seconds();
  const Plan here = make_plan({observe(true)}, {});
  fmt::print("{}observed and planned in {:.4f} s\n", placement_table(here),
             steady_seconds() - began);
  for (const int ranks : {1'000, 10'000, 40'000}) {
    const Cluster cluster{"pack:2 numa:1 core:32 pu:2", ranks / 8, 8, 8};
    const std::string gathered = encode(cluster.facts());
    began = steady_seconds();
    const Plan plan = make_plan(decode<std::vector<RankFacts>>(gathered), {.ranks_per_trial = 16});
    fmt::print("{} ranks of {} bytes: decoded and planned {} slots in {:.3f} s\n", ranks,
               gathered.size() / ranks, plan.slots.size(), steady_seconds() - began);
  }
}

#include "slurm/lists.hpp"

#include <algorithm>
#include <functional>

#include "core/base/text.hpp"
#include "tests/fuzz/target.hpp"

void hpsweep::fuzz(std::string_view input) {
  using namespace slurm;
  if (const auto hosts = parse_host_list(input); hosts && hosts->size() < 1000) {
    require(parse_host_list(join(*hosts, ",")) == hosts, "expanded hosts read back");
  }
  if (const auto counts = parse_counts(input)) {
    require(!counts->empty() && std::ranges::min(*counts) >= 0, "counts are not negative");
  }
  for (const auto& cpus : {parse_cpu_mask(input), parse_bind_list("mask_cpu:", input),
                           parse_bind_list("map_cpu:", input)}) {
    require(!cpus || std::ranges::adjacent_find(*cpus, std::greater_equal<>()) == cpus->end(),
            "CPUs ascend");
  }
  const auto gpus = parse_gpu_list(input);
  require(parse_gpu_list(join(gpus, ",")) == gpus, "GPUs read back");
}

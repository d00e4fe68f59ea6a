#include "core/base/text.hpp"
#include "slurm/batch_options.hpp"
#include "slurm/node.hpp"

namespace hpsweep::slurm {
namespace {

std::int64_t divided_up(std::int64_t total, std::int64_t each) { return (total + each - 1) / each; }

// As in "gpu:a100:4" or "4". A list, or a resource other than whole GPUs, has no one count.
std::optional<std::string> with_gpu_count(const std::string& option, const std::string& written,
                                          std::int64_t count) {
  const bool is_simple = written.find(',') == written.npos &&
                         (option != "gres" || written.starts_with("gpu:")) &&
                         parse_number<int>(split(written, ':').back());
  if (!is_simple) return std::nullopt;
  return written.substr(0, written.rfind(':') + 1) + std::to_string(count);
}

}  // namespace

// A later option replaces an earlier one of that name.
void shrink_to_trials(BatchJob& job) {
  job.options.push_back({"array", {false}});
  const BatchOptions options(job);
  const std::int64_t ranks_per_trial = job.request.ranks_per_trial;
  const std::int64_t ranks = ranks_per_trial * job.request.most_trials.value_or(0);
  const auto tasks = options.tasks();
  if (!tasks || *tasks <= ranks || options.text("nodelist")) return;

  const std::int64_t room =
      options.count("ntasks-per-node").value_or(divided_up(*tasks, options.nodes().value_or(1)));
  const std::int64_t nodes = divided_up(ranks, room);
  // A whole node costs the same however much of it is used.
  const std::int64_t on_a_node = options.text("exclusive") ? room : divided_up(ranks, nodes);
  const std::int64_t in_all = options.count("ntasks-per-node") ? nodes * on_a_node : ranks;
  Value::Table smaller;
  for (const auto& [name, count] :
       {std::pair{"nodes", nodes}, {"ntasks-per-node", on_a_node}, {"ntasks", in_all}}) {
    if (options.text(name)) smaller.push_back({name, {count}});
  }
  for (const auto& [name, served] :
       {std::pair{"gpus-per-node", on_a_node}, {"gres", on_a_node}, {"gpus", in_all}}) {
    const auto written = options.text(name);
    if (!written || options.gpus_per_rank() <= 0) continue;
    const auto fewer =
        with_gpu_count(name, *written, gpus_for(served, ranks_per_trial, options.gpus_per_rank()));
    if (!fewer) return;
    smaller.push_back({name, {*fewer}});
  }
  job.options.insert(job.options.end(), smaller.begin(), smaller.end());
}

}  // namespace hpsweep::slurm

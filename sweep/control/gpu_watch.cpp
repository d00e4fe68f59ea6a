#include "sweep/control/gpu_watch.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/base/gpus_per_rank.hpp"
#include "sweep/history/advised_share.hpp"

namespace hpsweep {
namespace {

constexpr double window_seconds = 60;

}  // namespace

GpuWatch::GpuWatch(const Config& config, const History& history)
    : config_(config),
      history_(history),
      share_(config.trial.sizing.gpus_per_rank.value_or(1)),
      silent_(config.ignored_findings.begin(), config.ignored_findings.end()) {}

std::optional<GpuWatch::Excess> GpuWatch::take(int rank, const std::string& rank_name,
                                               const GpuSampled& sample, double now) {
  const double delay = history_[sample.trial].gpu.empty() ? 2 : 30;
  unrecorded_.try_emplace(sample.trial, Unrecorded{.due_at = now + delay})
      .first->second.use.add(sample.use);
  all_.add(sample.use);

  Window& window = windows_[rank];
  window.use.add(sample.use);
  window.rank_name = rank_name;
  window.total_mb = sample.total_mb;
  if (window.use.seconds >= window_seconds) judge(std::exchange(window, {}));

  const double held = sample.use.memory_mb.value_or(0), allowed = sample.share * sample.total_mb;
  if (sample.share >= 1 || held <= allowed) return std::nullopt;
  if (config_.trial.limit_gpu_memory) {
    return Excess{held / sample.total_mb,
                  fmt::format("held {:.0f} of {:.0f} MiB in {} (trial.limit_gpu_memory)", held,
                              sample.total_mb, rank_name)};
  }
  const double fitting =
      std::floor(1000 / std::max(1.0, std::floor(sample.total_mb / held))) / 1000;
  find({"gpu-over-share",
        fmt::format("trial {} holds {:.0f} MiB of GPU memory in {}, where a share of {:g} is "
                    "{:.0f} of {:.0f} "
                    "MiB, so its neighbours may run out of memory and have to start again",
                    sample.trial, held, rank_name, sample.share, allowed, sample.total_mb),
        (config_.trial.sizing.share_formula
             ? fmt::format("make trial.gpus_per_rank give it {:g}", fitting)
             : fmt::format("set trial.gpus_per_rank = {:g} and start fewer ranks", fitting)) +
            ", or use a smaller batch; trial.limit_gpu_memory = true gives such trials larger "
            "shares"});
  return std::nullopt;
}

void GpuWatch::find(Found finding) {
  if (silent_.insert(finding.code).second) findings_.push_back(std::move(finding));
}

void GpuWatch::judge(const Window& window) {
  const double percent = window.use.percent().value_or(100);
  if (percent >= GpuUse::underused_percent) return;
  const std::string memory = all_.memory_mb
                                 ? fmt::format(", and no trial held more than {:.0f} of {:.0f} MiB",
                                               *all_.memory_mb, window.total_mb)
                                 : "";
  find(
      {"gpu-underused",
       fmt::format("the GPU of {} was busy for {:.0f}% of the time{}", window.rank_name, percent,
                   memory),
       smaller_share(percent, window.total_mb) +
           (config_.trial.sizing.most_ranks() > 1 ? "use a larger batch"
            : config_.trial.entry.kind == Entry::Kind::plugin
                ? "replay the steps with hpsweep::Graphed (params.cuda_graphs = true for a shipped "
                  "model)"
                : "replay the steps with hpsweep.torch.graphed") +
           "; or, if the trials wait for data, raise --cpus-per-task"});
}

// Enough trials to fill the GPU, as far as its memory holds them with a quarter to spare.
std::string GpuWatch::smaller_share(double percent, double total_mb) const {
  constexpr double most_on_a_gpu = 16;
  if (!all_.memory_mb || share_ > 1 || config_.trial.sizing.share_formula) return "";
  const double today = ranks_per_gpu(share_);
  const double fitting = std::floor(
      std::min({total_mb / (1.25 * std::max(*all_.memory_mb, 1.0)), most_on_a_gpu,
                today * 100 / std::max(percent, 1.0), static_cast<double>(config_.all_trials())}));
  if (fitting <= today) return "";
  return fmt::format("{} and start {:.0f} ranks for each GPU; or ",
                     advise_share(std::floor(1000 / fitting) / 1000), fitting);
}

std::vector<GpuUsed> GpuWatch::take_records(double now, bool at_end) {
  std::vector<GpuUsed> records;
  std::erase_if(unrecorded_, [&](const auto& entry) {
    const auto& [trial, unrecorded] = entry;
    const bool is_due =
        at_end || now >= unrecorded.due_at || history_[trial].state != TrialState::running;
    if (is_due) records.push_back({trial, unrecorded.use});
    return is_due;
  });
  return records;
}

std::vector<Found> GpuWatch::take_findings(bool at_end) {
  // Only a short launch is judged by a short window, since the last seconds of a long one say
  // little.
  const bool is_short =
      at_end && all_.seconds < window_seconds * static_cast<double>(windows_.size());
  if (is_short) {
    for (const auto& [rank, window] : windows_) {
      if (window.use.seconds >= GpuUse::least_seconds) judge(window);
    }
  }
  return std::exchange(findings_, {});
}

}  // namespace hpsweep

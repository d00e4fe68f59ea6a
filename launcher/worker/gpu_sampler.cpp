#include "launcher/worker/gpu_sampler.hpp"

#include <unistd.h>

#include "launcher/system/procfs.hpp"
#include "slurm/nvml.hpp"
#include "sweep/protocol/timeouts.hpp"

namespace hpsweep {
namespace {

constexpr double seconds_between_samples = 0.2, bytes_in_mb = 1 << 20;

bool descends_from(pid_t ancestor, pid_t pid) {
  while (pid > 1 && pid != ancestor) pid = process_info(pid).value_or(ProcessInfo{}).parent;
  return pid == ancestor;
}

}  // namespace

struct GpuSampler::Shared {
  std::optional<slurm::Nvml> nvml;
  std::optional<slurm::GpuReading> reading;
};

GpuSampler::GpuSampler(RankContext& context)
    : context_(context), shared_(std::make_shared<Shared>()) {}

void GpuSampler::tick(double now) {
  if (!queue_.idle() || context_.activity.leaving) return;
  const RunId run_id = context_.activity.run_id;
  if (run_id != unsent_.run_id) {
    shared_->reading.reset();  // It may have been taken after the run.
    send(now);
    unsent_ = {
        .run_id = run_id, .trial = context_.activity.trial, .share = context_.activity.gpu_share};
    peak_mb_.reset();
    has_told_of_run_ = false;
  }
  if (shared_->reading) take_reading(now);
  if (run_id == 0 || now - sampled_at_ < seconds_between_samples) return;
  // The pace goes on from run to run, so that some are sampled even if all are short.
  sample_seconds_ = std::min(now - std::exchange(sampled_at_, now), 2 * seconds_between_samples);
  // A fork server's trials all descend from the one rank that started it.
  const bool is_plugin = context_.config.trial.entry.kind == Entry::Kind::plugin;
  const pid_t ancestor = is_plugin ? ::getpid() : context_.activity.keeper.load();
  queue_.post([shared = shared_, ancestor, uuids = context_.placement.self.gpu_uuids,
               alone = context_.config.trial.sizing.gpus_per_rank.value_or(1) >= 1] {
    if (!shared->nvml) shared->nvml.emplace(uuids);
    shared->reading = shared->nvml->read(
        [&](pid_t pid) { return ancestor != 0 && descends_from(ancestor, pid); }, alone);
  });
}

void GpuSampler::take_reading(double now) {
  const slurm::GpuReading reading = std::exchange(shared_->reading, std::nullopt).value();
  GpuUse use;
  if (reading.percent) use = {sample_seconds_, sample_seconds_ * *reading.percent / 100};
  if (reading.memory_bytes)
    use.memory_mb = static_cast<double>(*reading.memory_bytes) / bytes_in_mb;
  unsent_.use.add(use);
  unsent_.total_mb = static_cast<double>(reading.total_bytes) / bytes_in_mb;
  // A new peak goes at once, since the trial may be past its share, or about to end the sweep.
  const bool is_news = !std::exchange(has_told_of_run_, true) || use.memory_mb > peak_mb_;
  peak_mb_ = std::max(peak_mb_, use.memory_mb);
  if (is_news || now - sent_at_ >= heartbeat_interval(context_.config.trial, context_.world.size()))
    send(now);
}

void GpuSampler::send(double now) {
  if (unsent_.use.empty()) return;
  send_to_coordinator(context_.world, unsent_);
  unsent_.use = {};
  sent_at_ = now;
}

}  // namespace hpsweep

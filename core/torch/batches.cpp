// What goes into a model and comes out of it: batches, and the means of metrics.
#include "core/torch/batches.hpp"

#include <torch/utils.h>

#include "core/base/random.hpp"
#include "core/torch/tensors.hpp"

namespace hpsweep {
namespace {

// The data as tensors. It is moved to the GPU once for all trials, if it leaves most of it free.
struct Samples {
  torch::Tensor inputs, labels;

  static const Samples& of(Trial& trial) {
    static const Samples* const samples = [&] {  // Never freed: CUDA may be gone by then.
      const Dataset& data = trial.data();
      std::vector<std::int64_t> shape{data.count};
      shape.insert(shape.end(), data.sample_shape.begin(), data.sample_shape.end());
      const auto inputs =
          torch::from_blob(const_cast<void*>(data.inputs), shape, scalar_type(data.dtype));
      const auto labels =
          torch::from_blob(const_cast<std::int64_t*>(data.labels), {data.count}, at::kLong);
      const bool fits = !trial.gpus().empty() && inputs.nbytes() < cuda::free_bytes() / 8;
      const torch::Device home = fits ? device(trial) : torch::kCPU;
      return new Samples{inputs.to(home), labels.to(home)};
    }();
    return *samples;
  }
};

HPSWEEP_VECTORIZED void scale_bytes(const std::uint8_t* __restrict bytes, float* __restrict out,
                                    std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(bytes[i]) / 255;
}

// In one pass, where LibTorch would take three.
Batch gather_bytes(const Samples& samples, const torch::Tensor& picked) {
  std::vector<std::int64_t> shape = samples.inputs.sizes().vec();
  const std::int64_t count = shape[0] = picked.numel(), size = samples.inputs.stride(0);
  Batch batch{torch::empty(shape, at::kFloat), torch::empty({count}, at::kLong)};
  const auto* bytes = samples.inputs.const_data_ptr<std::uint8_t>();
  const auto *labels = samples.labels.const_data_ptr<std::int64_t>(),
             *rows = picked.const_data_ptr<std::int64_t>();
  auto* out = batch.inputs.data_ptr<float>();
  auto* out_labels = batch.labels.data_ptr<std::int64_t>();
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t at = 0; i + 2 < count && at < size; at += 64)
      __builtin_prefetch(bytes + rows[i + 2] * size + at);
    scale_bytes(bytes + rows[i] * size, out + i * size, size);
    out_labels[i] = labels[rows[i]];
  }
  return batch;
}

Batches make_batches(Trial& trial, const std::vector<std::int64_t>& indices,
                     std::int64_t batch_size, std::function<void(double)> on_share) {
  if (batch_size < 1) fail("batch_size is {}; make it 1 or more", batch_size);
  const Samples& samples = Samples::of(trial);
  const torch::Tensor order = torch::tensor(indices).to(samples.inputs.device());
  const Sharding sharding{std::ssize(indices), batch_size, trial.rank(), trial.world_size()};
  const auto steps =
      std::min(sharding.steps(), trial.data().limit_batches.value_or(sharding.steps()));
  return {steps, DatasetLoader{trial, order, sharding, std::move(on_share)}};
}

}  // namespace

std::pair<torch::Tensor, std::int64_t> DatasetLoader::pick(std::int64_t step) const {
  trial.heartbeat();
  const Shard shard = sharding.shard(step);
  torch::Tensor picked =
      shard.count > 0 ? order.narrow(0, shard.first, shard.count) : order.narrow(0, 0, 1);
  if (on_share) {
    on_share(static_cast<double>(shard.count) / static_cast<double>(shard.batch_count));
    if (shard.count < 2 && sharding.batch_size > 1) picked = picked.repeat({2});
  }
  return {picked, shard.count};
}

Batch DatasetLoader::gather(const torch::Tensor& picked) const {
  const Samples& samples = Samples::of(trial);
  const auto rows = [&](const torch::Tensor& all) {
    const torch::Tensor part = all.index_select(0, picked);
    // Only a copy from pinned memory leaves the host free to run ahead.
    const bool upload = part.is_cpu() && !trial.gpus().empty();
    return upload ? part.pin_memory().to(device(trial), /*non_blocking=*/true) : part;
  };
  const torch::Tensor inputs = rows(samples.inputs).to(at::kFloat);
  return {samples.inputs.scalar_type() == at::kByte ? inputs.div_(255) : inputs,
          rows(samples.labels)};
}

Batch DatasetLoader::operator()(std::int64_t step) const {
  const auto [picked, count] = pick(step);
  const Samples& samples = Samples::of(trial);
  const bool bytes_on_cpu = samples.inputs.scalar_type() == at::kByte && trial.gpus().empty();
  Batch batch = bytes_on_cpu ? gather_bytes(samples, picked) : gather(picked);
  batch.count = count;
  return batch;
}

Batches DataParallel::train_batches(int epoch, std::int64_t batch_size) {
  std::vector<std::int64_t> order = trial_.data().train;
  Random(trial_.seed()).fork("order").fork(epoch).shuffle(order);
  return make_batches(trial_, order, batch_size, [this](double share) { set_share(share); });
}

Batches DataParallel::validation_batches(std::int64_t batch_size) {
  return make_batches(trial_, trial_.data().validation, batch_size, nullptr);
}

void Means::add(const std::string& name, const torch::Tensor& mean, std::int64_t count) {
  auto sum = std::ranges::find(sums_, name, &Sum::name);
  if (sum == sums_.end()) {
    sum = sums_.insert(sum, {name, torch::zeros({}, mean.options().dtype(at::kDouble))});
  }
  if (count > 0 && mean.is_cpu()) {
    *sum->total.data_ptr<double>() += mean.item<double>() * static_cast<double>(count);
  } else if (count > 0) {
    sum->total.add_(mean.detach().reshape({}), count);
  }
  sum->count += count;
}

Metrics Means::reduce() {
  std::vector<double> numbers;
  for (const Sum& sum : sums_) {
    numbers.insert(numbers.end(), {sum.total.item<double>(), static_cast<double>(sum.count)});
  }
  trial_.communicator().all_reduce({numbers.data(), numbers.size(), DType::float64});
  Metrics means;
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    means.emplace_back(sums_[i].name, numbers[2 * i] / numbers[2 * i + 1]);
  }
  sums_.clear();
  return means;
}

}  // namespace hpsweep

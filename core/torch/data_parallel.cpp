#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/utils.h>

#include <map>
#include <ranges>

#include "core/torch/tensors.hpp"
#include "hpsweep/torch.hpp"

namespace hpsweep {
namespace {

// As in PyTorch's DistributedDataParallel. The first is small, so that sending starts early.
constexpr std::size_t first_bucket_bytes = 1 << 20, bucket_bytes = 25 << 20;

class GradientHook final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit GradientHook(std::function<void()> call) : call_(std::move(call)) {}
  void operator()(const torch::Tensor& /*parameter*/) override { call_(); }

 private:
  std::function<void()> call_;
};

// One broadcast for each type, since a model has hundreds of small tensors.
void broadcast(Communicator& communicator, const std::vector<torch::Tensor>& tensors) {
  const torch::NoGradGuard no_grad;
  std::map<at::ScalarType, std::vector<torch::Tensor>> by_type;
  for (const auto& tensor : tensors) {
    if (tensor.defined()) by_type[tensor.scalar_type()].push_back(tensor);
  }
  for (const auto& [type, group] : by_type) {
    std::vector<torch::Tensor> pieces;
    for (const auto& tensor : group) pieces.push_back(tensor.reshape(-1));
    const torch::Tensor flat = torch::cat(pieces);
    communicator.broadcast(buffer_of(flat), 0);
    std::int64_t offset = 0;
    for (const auto& tensor : group) {
      // Through data(), as a graph that is kept for another backward() checks versions.
      tensor.data().copy_(flat.narrow(0, offset, tensor.numel()).view(tensor.sizes()));
      offset += tensor.numel();
    }
  }
}

}  // namespace

// Gradients are copied into flat buckets as the backward pass yields them. A full bucket is reduced
// while the pass goes on, and buckets start in the same order on every rank.
class DataParallel::Reducer {
 public:
  Reducer(Trial& trial, torch::nn::Module& model)
      : communicator_(trial.gpus().empty() ? trial.communicator() : trial.gpu_communicator()),
        model_(model),
        share_(1.0 / trial.world_size()) {
    const std::vector<torch::Tensor> parameters = model.parameters();
    broadcast(communicator_, parameters);
    broadcast(communicator_, model.buffers());
    fill_buckets(parameters);
    for (Bucket& bucket : buckets_) {
      allocate(bucket);
      for (Member& member : bucket.members) {
        torch::autograd::impl::set_post_acc_grad_hooks(
            member.parameter, std::make_unique<GradientHook>([&] { on_gradient(bucket, member); }));
      }
    }
  }

  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;

  ~Reducer() {
    for (const Bucket& bucket : buckets_) {
      for (const Member& member : bucket.members) {
        torch::autograd::impl::set_post_acc_grad_hooks(member.parameter, nullptr);
      }
    }
  }

  void set_share(double share) { share_ = share; }

 private:
  struct Member {
    torch::Tensor parameter, gradient;  // The gradient is a view of the bucket.
    bool ready = false;
  };
  struct Bucket {
    std::vector<Member> members;
    torch::Tensor flat;
    torch::Tensor users;  // The end of `flat`: for each member, how many ranks had a gradient.
    std::size_t bytes = 0, ready = 0;
  };

  void fill_buckets(const std::vector<torch::Tensor>& parameters) {
    std::set<const void*> seen;  // Tied weights are listed twice.
    for (const torch::Tensor& parameter : std::views::reverse(parameters)) {
      if (!parameter.requires_grad() || !seen.insert(parameter.unsafeGetTensorImpl()).second)
        continue;
      if (buckets_.empty() ||
          buckets_.back().bytes >= (buckets_.size() == 1 ? first_bucket_bytes : bucket_bytes) ||
          buckets_.back().members[0].parameter.scalar_type() != parameter.scalar_type()) {
        buckets_.emplace_back();
      }
      buckets_.back().members.push_back({parameter});
      buckets_.back().bytes += parameter.nbytes();
    }
  }

  static void allocate(Bucket& bucket) {
    const torch::Tensor& first = bucket.members[0].parameter;
    const auto elements = static_cast<std::int64_t>(bucket.bytes) / first.element_size();
    // MPI cannot add 16-bit floats.
    const auto type =
        first.is_cpu() && first.element_size() == 2 ? at::kFloat : first.scalar_type();
    bucket.flat =
        torch::zeros({elements + std::ssize(bucket.members)}, first.options().dtype(type));
    bucket.users = bucket.flat.narrow(0, elements, std::ssize(bucket.members));
    std::int64_t offset = 0;
    for (Member& member : bucket.members) {
      member.gradient = bucket.flat.narrow(0, offset, member.parameter.numel())
                            .view(member.parameter.sizes())
                            .data();
      offset += member.parameter.numel();
    }
  }

  void on_gradient(Bucket& bucket, Member& member) {
    const torch::NoGradGuard no_grad;
    if (!std::exchange(in_backward_, true)) {
      torch::autograd::Engine::get_default_engine().queue_callback([this] { finish(); });
    }
    if (std::exchange(member.ready, true)) {
      fail("a parameter got two gradients in one backward pass, as happens with nested passes");
    }
    ++bucket.ready;
    while (started_ < buckets_.size() &&
           buckets_[started_].ready == buckets_[started_].members.size()) {
      start(buckets_[started_++]);
    }
  }

  void start(Bucket& bucket) {
    bucket.users.fill_(1);
    for (std::int64_t i = 0; Member& member : bucket.members) {
      const torch::Tensor& local = member.parameter.grad();
      if (!local.defined()) bucket.users[i].zero_();
      if (local.defined() && share_ > 0) {
        torch::mul_out(member.gradient, local.is_sparse() ? local.to_dense() : local, share_);
      } else {
        member.gradient.zero_();
      }
      ++i;
    }
    communicator_.start_all_reduce(buffer_of(bucket.flat), Reduction::sum,
                                   std::make_shared<torch::Tensor>(bucket.flat));
  }

  void finish() {
    const torch::NoGradGuard no_grad;
    while (started_ < buckets_.size()) start(buckets_[started_++]);
    communicator_.finish(buffer_of(buckets_[0].flat).stream);
    for (Bucket& bucket : buckets_) {
      for (std::int64_t i = 0; Member& member : bucket.members) {
        // A parameter that no rank used keeps no gradient, so the optimizer skips it as on one
        // rank.
        if (member.parameter.grad().defined() || bucket.users[i].item<double>() > 0) {
          member.parameter.mutable_grad() = member.gradient.to(member.parameter.scalar_type());
        }
        member.ready = false;
        ++i;
      }
      bucket.ready = 0;
    }
    started_ = 0;
    in_backward_ = false;
    broadcast(communicator_, model_.buffers());
  }

  Communicator& communicator_;
  torch::nn::Module& model_;
  double share_;
  std::vector<Bucket> buckets_;
  std::size_t started_ = 0;
  bool in_backward_ = false;
};

DataParallel::DataParallel(Trial& trial, torch::nn::Module& model) : trial_(trial) {
  model.to(device(trial));
  if (trial.world_size() > 1) reducer_ = std::make_unique<Reducer>(trial, model);
}

DataParallel::~DataParallel() = default;

void DataParallel::set_share(double share) {
  if (reducer_) reducer_->set_share(share);
}

}  // namespace hpsweep

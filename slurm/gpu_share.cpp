#include "slurm/gpu_share.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hpsweep::slurm {

double GpuShare::allocator_fraction() const {
  constexpr double context_bytes = 1 << 30;
  const double context = total_bytes > 0 ? context_bytes / static_cast<double>(total_bytes) : 0;
  return std::max(fraction - context, fraction / 2);
}

std::map<std::string, std::string> GpuShare::variables(bool limit,
                                                       const Lookup& set_by_user) const {
  std::map<std::string, std::string> variables;
  if (fraction <= 0 || fraction >= 1) return variables;
  const auto offer = [&](const std::string& name, std::string value) {
    if (!set_by_user(name)) variables[name] = std::move(value);
  };
  // JAX gets three quarters of the share, as it takes three quarters of a whole GPU by default.
  // It refuses to start if both of these variables are set.
  if (!set_by_user("XLA_CLIENT_MEM_FRACTION")) {
    offer("XLA_PYTHON_CLIENT_MEM_FRACTION",
          fmt::format("{:.4g}", std::min(0.75 * fraction, allocator_fraction())));
  }
  offer("TF_FORCE_GPU_ALLOW_GROWTH", "true");
  if (!limit) return variables;

  if (total_bytes > 0) {
    offer("TF_PER_DEVICE_MEMORY_LIMIT_MB",
          fmt::format("{:.0f}", allocator_fraction() * static_cast<double>(total_bytes >> 20)));
  }
  // PyTorch reads the second name only if the first is not set.
  const std::string options = set_by_user("PYTORCH_CUDA_ALLOC_CONF")
                                  .value_or(set_by_user("PYTORCH_ALLOC_CONF").value_or(""));
  if (options.find("per_process_memory_fraction") == options.npos) {
    variables["PYTORCH_CUDA_ALLOC_CONF"] =
        fmt::format("{}{}per_process_memory_fraction:{:.4g}", options, options.empty() ? "" : ",",
                    allocator_fraction());
  }
  return variables;
}

}  // namespace hpsweep::slurm

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace hpsweep::slurm {

// A rank's share of a GPU's memory, and how frameworks are told of it.
struct GpuShare {
  double fraction = 1;
  std::uint64_t total_bytes = 0;  // Of the GPU; 0 if unknown.

  // What a framework's allocator may take: the share, less room for the CUDA context.
  [[nodiscard]] double allocator_fraction() const;

  // The variables to set for a trial, given those that the user has set. With `limit`, they make
  // allocations past the share fail.
  using Lookup = std::function<std::optional<std::string>(const std::string& name)>;
  [[nodiscard]] std::map<std::string, std::string> variables(bool limit,
                                                             const Lookup& set_by_user) const;
};

}  // namespace hpsweep::slurm

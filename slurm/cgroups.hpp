#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// The limits on this process's cgroup (version 1 or 2) and on those above it.
namespace hpsweep::slurm {

// The tightest limit, in CPUs.
std::optional<double> read_cpu_quota(const std::filesystem::path& root = "/");

// How many more bytes the process can take before a cgroup or the node runs out. The page cache
// counts as free.
std::uint64_t read_available_memory(const std::filesystem::path& root = "/");

}  // namespace hpsweep::slurm

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// SLURM's list formats. Each parser gives nothing for malformed text, and for a list longer than
// any real one, which it refuses before expanding.
namespace hpsweep::slurm {

// "nid[001,011-012],gpu[1-2]r[1-2]"
std::optional<std::vector<std::string>> parse_host_list(std::string_view text);

// "2(x3),1" is 2, 2, 2, 1.
std::optional<std::vector<int>> parse_counts(std::string_view text);

// The bits that are set in a hexadecimal mask of any width, ascending.
std::optional<std::vector<int>> parse_cpu_mask(std::string_view text);

// All the CPUs in SLURM_CPU_BIND_LIST, ascending. `type` is SLURM_CPU_BIND_TYPE.
std::optional<std::vector<int>> parse_bind_list(std::string_view type, std::string_view list);

// Numbers, UUIDs and MIG names. As in CUDA, the list ends at the first entry that is none of them.
std::vector<std::string> parse_gpu_list(std::string_view text);

}  // namespace hpsweep::slurm

#include "core/hdf5/lzf.hpp"

#include <hdf5.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

namespace hpsweep {
namespace {

constexpr H5Z_filter_t lzf_filter = 32000;

// A control byte below 32 announces that many literals and one more. Any other holds a length in
// its top 3 bits, and the top of a distance back into the output.
std::optional<std::vector<unsigned char>> expand_lzf(std::span<const unsigned char> in) {
  std::vector<unsigned char> out;
  for (std::size_t at = 0; at < in.size();) {
    const std::size_t control = in[at++], left = in.size() - at;
    std::size_t length = control >> 5;
    if (left < (length == 0 ? control + 1 : length == 7 ? 2 : 1)) return std::nullopt;
    if (length == 0) {
      out.insert(out.end(), &in[at], &in[at] + control + 1);
      at += control + 1;
      continue;
    }
    length += 2 + (length == 7 ? in[at++] : 0);
    const std::size_t distance = ((control & 31) << 8) + in[at++] + 1;
    if (distance > out.size()) return std::nullopt;
    while (length-- > 0) out.push_back(out[out.size() - distance]);
  }
  return out;
}

std::size_t run_lzf_filter(unsigned flags, std::size_t /*count*/, const unsigned* /*options*/,
                           std::size_t bytes, std::size_t* capacity, void** buffer) {
  const auto out = (flags & H5Z_FLAG_REVERSE) != 0
                       ? expand_lzf({static_cast<unsigned char*>(*buffer), bytes})
                       : std::nullopt;
  void* memory = out ? H5allocate_memory(out->size(), false) : nullptr;
  if (memory == nullptr) return 0;
  std::ranges::copy(*out, static_cast<unsigned char*>(memory));
  H5free_memory(*buffer);
  *buffer = memory;
  return *capacity = out->size();
}

}  // namespace

void register_lzf_reader() {
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, lzf_filter,    0, 1, "lzf", nullptr,
                            nullptr,          run_lzf_filter};
  H5Zregister(&filter);
}

}  // namespace hpsweep

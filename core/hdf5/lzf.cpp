#include "core/hdf5/lzf.hpp"

#include <hdf5.h>

#include <cerrno>
#include <climits>
#include <utility>

extern "C" {
#include <lzf.h>
}

namespace hpsweep {
namespace {

constexpr H5Z_filter_t lzf_filter = 32000;

std::size_t run_lzf_filter(unsigned flags, std::size_t count, const unsigned* options,
                           std::size_t bytes, std::size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  // h5py's third option is the size of a chunk. A filter that ran before it may have added to that.
  for (std::size_t room = count > 2 && options[2] > 0 ? options[2] : bytes + 1; room <= UINT_MAX;
       room *= 2) {
    void* memory = H5allocate_memory(room, false);
    if (memory == nullptr) return 0;
    const unsigned size = lzf_decompress(*buffer, bytes, memory, room);
    const bool too_small = size == 0 && errno == E2BIG;
    if (size > 0) {
      std::swap(*buffer, memory);
      *capacity = room;
    }
    H5free_memory(memory);
    if (!too_small) return size;
  }
  return 0;
}

}  // namespace

void register_lzf_reader() {
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, lzf_filter,    0, 1, "lzf", nullptr,
                            nullptr,          run_lzf_filter};
  H5Zregister(&filter);
}

}  // namespace hpsweep

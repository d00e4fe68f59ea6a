#include "launcher/worker/run/full_gpu.hpp"

#include <re2/re2.h>

namespace hpsweep {

bool tells_of_full_gpu(std::string_view error) {
  static const RE2 pattern(
      R"((?i)OutOfMemoryError|ResourceExhausted|RESOURCE_EXHAUSTED|)"  // PyTorch, CuPy, TensorFlow,
                                                                       // JAX.
      R"((cuda|hip|gpu|nccl).{0,80}out.?of.?memory|cudaErrorMemoryAllocation|_STATUS_ALLOC_FAILED)",
      RE2::Latin1);
  return RE2::PartialMatch({error.data(), error.size()}, pattern);
}

}  // namespace hpsweep

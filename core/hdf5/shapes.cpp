#include "core/hdf5/shapes.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.hpp"

namespace hpsweep {

std::vector<std::int64_t> chunk_shape(std::span<const std::int64_t> shape,
                                      std::size_t element_bytes) {
  std::vector<std::int64_t> chunk(shape.size());
  auto room = static_cast<std::int64_t>(largest_chunk_bytes / element_bytes);
  for (std::size_t i = shape.size(); i-- > 0;) {
    const std::int64_t extent = std::max<std::int64_t>(shape[i], 1);
    const std::int64_t pieces = (extent + room - 1) / room;
    chunk[i] = (extent + pieces - 1) / pieces;
    room = pieces > 1 ? 1 : room / extent;
  }
  return chunk;
}

std::string shape_text(std::span<const std::int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

void expect_shape(const std::filesystem::path& path, const std::string& key,
                  const std::optional<ArrayType>& stored, const std::vector<std::int64_t>& shape) {
  if (stored && stored->shape == shape) return;
  fail("{} has {} for {}, where the trial needs {}; undo the change to its code, or use --fresh",
       path.string(), stored ? shape_text(stored->shape) : "nothing", key, shape_text(shape));
}

}  // namespace hpsweep

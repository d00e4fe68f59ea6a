#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hpsweep/state.hpp"

namespace hpsweep {

constexpr std::size_t largest_chunk_bytes = 4 << 20;

// Whole trailing dimensions as far as they fit, so that a chunk is contiguous in memory.
std::vector<std::int64_t> chunk_shape(std::span<const std::int64_t> shape,
                                      std::size_t element_bytes);

// "[3, 4]"
std::string shape_text(std::span<const std::int64_t> shape);

// Throws unless the file has an array of that shape under the key.
void expect_shape(const std::filesystem::path& path, const std::string& key,
                  const std::optional<ArrayType>& stored, const std::vector<std::int64_t>& shape);

}  // namespace hpsweep

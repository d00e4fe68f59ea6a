#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace hpsweep {

enum class DType { boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64 };

constexpr std::size_t size_of(DType dtype) {
  constexpr std::array<std::size_t, 10> sizes{1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<std::size_t>(dtype)];
}

constexpr const char* name_of(DType dtype) {
  constexpr std::array names{"bool",  "uint8",   "int8",     "int16",   "int32",
                             "int64", "float16", "bfloat16", "float32", "float64"};
  return names[static_cast<std::size_t>(dtype)];
}

template <class T>
concept Number =
    std::is_arithmetic_v<T> && sizeof(T) <= 8 && (std::is_signed_v<T> || sizeof(T) == 1);

template <Number T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, bool>) return DType::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  return sizeof(T) == 2 ? DType::int16 : sizeof(T) == 4 ? DType::int32 : DType::int64;
}

}  // namespace hpsweep

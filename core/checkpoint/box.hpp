#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/checkpoint/array_bytes.hpp"

namespace hpsweep {

// A rectangular region of an array.
struct ArrayBox {
  std::vector<std::int64_t> start, shape;

  static ArrayBox whole(const std::vector<std::int64_t>& shape) {
    return {std::vector<std::int64_t>(shape.size()), shape};
  }
  [[nodiscard]] bool lies_in(const std::vector<std::int64_t>& whole) const;
  // Nothing if they have no element in common.
  [[nodiscard]] std::optional<ArrayBox> overlap_with(const ArrayBox& other) const;

  void fields(auto& visit) { visit(start, shape); }
  auto operator<=>(const ArrayBox&) const = default;
};

// Moves the elements that two boxes have in common from the bytes of one to those of the other.
// Each box's bytes are in C order, so what they have in common is runs of equal length.
class BoxCopy {
 public:
  // The boxes overlap.
  BoxCopy(const ArrayBox& from, const ArrayBox& to, std::size_t element_bytes);

  [[nodiscard]] std::size_t runs() const { return runs_; }
  // The bytes of `from` that it needs lie between these two.
  [[nodiscard]] std::size_t begin() const { return place_of(0).from; }
  [[nodiscard]] std::size_t end() const { return place_of(runs_ - 1).from + run_bytes_; }

  // Given the bytes of `from` at that offset, it puts those that are needed into `to`.
  void move(std::size_t offset, std::string_view bytes, const ArraySink& put) const;

 private:
  struct Place {
    std::size_t from = 0, to = 0;
  };
  struct Axis {
    std::size_t extent = 0;
    Place stride;
  };

  [[nodiscard]] Place place_of(std::size_t run) const;

  Place first_;
  std::vector<Axis> axes_;  // Those along which the runs lie, the innermost first.
  std::size_t runs_ = 1, run_bytes_;
};

}  // namespace hpsweep

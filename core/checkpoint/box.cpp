#include "core/checkpoint/box.hpp"

#include <algorithm>

namespace hpsweep {

bool ArrayBox::lies_in(const std::vector<std::int64_t>& whole) const {
  if (start.size() != whole.size() || shape.size() != whole.size()) return false;
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    if (start[axis] < 0 || shape[axis] < 0 || shape[axis] > whole[axis] - start[axis]) return false;
  }
  return true;
}

std::optional<ArrayBox> ArrayBox::overlap_with(const ArrayBox& other) const {
  ArrayBox common;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t begin = std::max(start[axis], other.start[axis]);
    const std::int64_t end =
        std::min(start[axis] + shape[axis], other.start[axis] + other.shape[axis]);
    if (end <= begin) return std::nullopt;
    common.start.push_back(begin);
    common.shape.push_back(end - begin);
  }
  return common;
}

BoxCopy::BoxCopy(const ArrayBox& from, const ArrayBox& to, std::size_t element_bytes)
    : run_bytes_(element_bytes) {
  const ArrayBox common = from.overlap_with(to).value();
  Place stride{element_bytes, element_bytes};
  for (std::size_t axis = common.shape.size(); axis-- > 0;) {
    const auto extent = static_cast<std::size_t>(common.shape[axis]);
    first_.from += (common.start[axis] - from.start[axis]) * stride.from;
    first_.to += (common.start[axis] - to.start[axis]) * stride.to;
    if (stride.from == run_bytes_ && stride.to == run_bytes_) {
      run_bytes_ *= extent;
    } else {
      axes_.push_back({extent, stride});
      runs_ *= extent;
    }
    stride.from *= from.shape[axis];
    stride.to *= to.shape[axis];
  }
}

BoxCopy::Place BoxCopy::place_of(std::size_t run) const {
  Place place = first_;
  for (const Axis& axis : axes_) {
    place.from += run % axis.extent * axis.stride.from;
    place.to += run % axis.extent * axis.stride.to;
    run /= axis.extent;
  }
  return place;
}

void BoxCopy::move(std::size_t offset, std::string_view bytes, const ArraySink& put) const {
  std::size_t run = 0;  // The first that ends after the offset.
  for (std::size_t later = runs_; run < later;) {
    const std::size_t middle = run + (later - run) / 2;
    place_of(middle).from + run_bytes_ > offset ? later = middle : run = middle + 1;
  }
  for (; run < runs_; ++run) {
    const Place place = place_of(run);
    if (place.from >= offset + bytes.size()) return;
    const std::size_t skipped = offset - std::min(offset, place.from);
    put(place.to + skipped, bytes.substr(place.from + skipped - offset, run_bytes_ - skipped));
  }
}

}  // namespace hpsweep

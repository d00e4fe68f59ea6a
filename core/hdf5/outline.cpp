#include "core/hdf5/outline.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/shape.hpp"
#include "core/base/text.hpp"
#include "core/hdf5/shapes.hpp"
#include "core/hdf5/types.hpp"

namespace hpsweep {
namespace {

std::unique_lock<std::timed_mutex> lock_quietly() {
  std::unique_lock held(hdf5_mutex());
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return held;
}

template <class Result>
Result stored(Result result, std::string_view what) {
  if (result < 0) fail("cannot store {} in HDF5: {}", what, first_line(hdf5_error(), 200));
  return result;
}

// In the names of a virtual data set's source, HDF5 takes % to begin a pattern.
std::string without_patterns(std::string_view name) {
  std::string escaped;
  for (const char letter : name) escaped.append(letter == '%' ? 2 : 1, letter);
  return escaped;
}

// Returns false after the last chunk.
bool advance(std::vector<hsize_t>& corner, std::span<const std::int64_t> chunk,
             std::span<const std::int64_t> shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    corner[axis] += chunk[axis];
    if (std::cmp_less(corner[axis], shape[axis])) return true;
    corner[axis] = 0;
  }
  return false;
}

}  // namespace

Hdf5Outline::Hdf5Outline() {
  const auto held = lock_quietly();
  const Hdf5Id access = file_access(), creation(H5Pcreate(H5P_FILE_CREATE));
  stored(use_memory_file(access, memory_), "a file");
  H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
  H5Pset_meta_block_size(access, 4096);
  H5Pset_cache(access, 0, 1, 0, 1);
  H5Pset_obj_track_times(creation, false);
  // Freed space is never used again, so every chunk goes to the end of the file.
  H5Pset_file_space_strategy(creation, H5F_FSPACE_STRATEGY_AGGR, false, 1);
  file_ = stored(H5Fcreate("/outline", H5F_ACC_TRUNC, creation, access), "a file");
}

Hdf5Outline::~Hdf5Outline() {
  if (file_ < 0) return;
  const auto held = lock_quietly();
  H5Fclose(file_);
}

std::uint64_t Hdf5Outline::close() {
  const auto held = lock_quietly();
  stored(H5Fclose(std::exchange(file_, -1)), "a file");
  return memory_.end;
}

hid_t Hdf5Outline::create(const std::string& key, const ArrayType& type, hid_t layout) const {
  H5Pset_obj_track_times(layout, false);
  const Hdf5Id element = hdf5_type(type.dtype), space = make_space(type.shape),
               links = link_options();
  return stored(H5Dcreate2(file_, key.c_str(), element, space, links, layout, H5P_DEFAULT), key);
}

void Hdf5Outline::add_scalar(const std::string& key, DType dtype, const void* value) {
  const auto held = lock_quietly();
  const Hdf5Id layout(H5Pcreate(H5P_DATASET_CREATE)), element = hdf5_type(dtype);
  H5Pset_layout(layout, H5D_COMPACT);  // Inside the object's header, which has a checksum.
  const Hdf5Id dataset(create(key, {dtype, {}}, layout));
  stored(H5Dwrite(dataset, element, H5S_ALL, H5S_ALL, H5P_DEFAULT, value), key);
}

std::vector<Hdf5Outline::Chunk> Hdf5Outline::add_array(const std::string& key,
                                                       const ArrayType& type) {
  const auto held = lock_quietly();
  const Hdf5Id layout(H5Pcreate(H5P_DATASET_CREATE));
  const ArrayType chunk{type.dtype, chunk_shape(type.shape, size_of(type.dtype))};
  const bool is_empty = byte_count(type) == 0;
  if (!is_empty) {
    H5Pset_chunk(layout, static_cast<int>(chunk.shape.size()), extents_of(chunk.shape).data());
    H5Pset_fletcher32(layout);
  }
  const Hdf5Id dataset(create(key, type, layout));
  std::vector<Chunk> chunks;
  std::vector<hsize_t> corner(type.shape.size());
  for (bool goes_on = !is_empty; goes_on; goes_on = advance(corner, chunk.shape, type.shape)) {
    stored(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, corner.data(),
                          byte_count(chunk) + sizeof(std::uint32_t), &MemoryFile::placeholder),
           key);
    std::size_t bytes = size_of(type.dtype);
    for (std::size_t axis = 0; axis < corner.size(); ++axis)
      bytes *= std::min<hsize_t>(chunk.shape[axis], type.shape[axis] - corner[axis]);
    chunks.push_back({memory_.placeholder_address, bytes, byte_count(chunk)});
  }
  return chunks;
}

void Hdf5Outline::add_virtual(const std::string& key, const ArrayType& type,
                              std::span<const Source> sources) {
  const auto held = lock_quietly();
  const Hdf5Id layout(H5Pcreate(H5P_DATASET_CREATE)), whole = make_space(type.shape);
  constexpr std::uint64_t all_ones = ~std::uint64_t{0};
  H5Pset_fill_value(layout, hdf5_type(type.dtype), &all_ones);
  for (const Source& source : sources) {
    if (!type.shape.empty()) {
      stored(H5Sselect_hyperslab(whole, H5S_SELECT_SET, extents_of(source.start).data(), nullptr,
                                 extents_of(source.shape).data(), nullptr),
             key);
    }
    const Hdf5Id space = make_space(source.shape);
    stored(H5Pset_virtual(layout, whole, without_patterns(source.file).c_str(),
                          without_patterns(source.key).c_str(), space),
           key);
  }
  const Hdf5Id dataset(create(key, type, layout));
}

void Hdf5Outline::add_link(const std::string& key, const std::string& target) {
  const auto held = lock_quietly();
  const Hdf5Id links = link_options();
  stored(H5Lcreate_hard(file_, target.c_str(), file_, key.c_str(), links, H5P_DEFAULT), key);
}

void Hdf5Outline::set_attribute(const std::string& name, const Hdf5File::Attribute& value) {
  const auto held = lock_quietly();
  stored(write_attribute(file_, "/", name, value), name);
}

}  // namespace hpsweep

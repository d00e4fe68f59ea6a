#include "core/hdf5/file.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/shape.hpp"
#include "core/base/text.hpp"
#include "core/hdf5/shapes.hpp"
#include "core/hdf5/types.hpp"

namespace hpsweep {
namespace {

static_assert(std::is_same_v<hid_t, std::int64_t>);

constexpr std::int64_t chunks_per_slab = 16;

}  // namespace

std::timed_mutex& hdf5_mutex() {
  // HDF5's exit handler crashes on a file that a full disk kept from closing.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  static auto* const mutex = new std::timed_mutex;
  return *mutex;
}

void start_hdf5() {
  const std::lock_guard held(hdf5_mutex());
  file_access();
}

void convert_numbers(DType from, DType to, std::size_t count, void* numbers) {
  const std::lock_guard held(hdf5_mutex());
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  if (H5Tconvert(hdf5_type(from), hdf5_type(to), count, numbers, nullptr, H5P_DEFAULT) < 0)
    fail("cannot convert {} to {}", name_of(from), name_of(to));
}

std::string hdf5_version() {
  return fmt::format("{}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE);
}

std::unique_lock<std::timed_mutex> Hdf5File::lock() const {
  std::unique_lock held(hdf5_mutex(), std::defer_lock);
  if (!options_.timeout_seconds) {
    held.lock();
  } else if (!held.try_lock_until(std::chrono::system_clock::now() +
                                  std::chrono::duration<double>(*options_.timeout_seconds))) {
    fail("a trial on this rank holds the HDF5 library");
  }
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return held;
}

template <class Result>
Result Hdf5File::checked(Result result) const {
  if (result >= 0) return result;
  const std::string description = hdf5_error();
  const char* action = mode_ == Mode::create ? "write" : "read";
  // HDF5 passes the system's error on only inside its text.
  constexpr std::string_view marker = "errno = ";
  if (const auto at = description.find(marker); at != description.npos) {
    const auto code =
        parse_number<int>(split(description.c_str() + at + marker.size(), ',').front());
    if (code > 0) fail_on_file(action, path_, *code);
  }
  fail("cannot {} {}: {}", action, path_.string(), first_line(description, 200));
}

Hdf5File::Hdf5File(std::filesystem::path path, Mode mode, Options options)
    : path_(std::move(path)), mode_(mode), options_(std::move(options)) {
  const auto held = lock();
  const Hdf5Id access = file_access();
  H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110);
  // Without a chunk cache a failed write shows at once, and not when the data set is closed.
  H5Pset_cache(access, 0, 1, 0, 1);
  file_ =
      checked(mode == Mode::create ? H5Fcreate(path_.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access)
                                   : H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access));
}

Hdf5File::~Hdf5File() {
  try {
    close();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Writers call close() themselves, so this is the way out of an earlier failure.
  }
}

void Hdf5File::close() {
  if (file_ < 0) return;
  const auto held = lock();
  checked(H5Fclose(std::exchange(file_, -1)));
}

// Takes the lock slab by slab, so that a large array does not keep other threads out for long.
void Hdf5File::in_slabs(hid_t dataset, std::span<const std::int64_t> shape,
                        std::size_t element_bytes,
                        const std::function<herr_t(hid_t, hid_t, std::size_t)>& transfer) {
  const auto close_dataset = [](hid_t* id) {
    const std::lock_guard held(hdf5_mutex());
    H5Dclose(*id);
  };
  const std::unique_ptr<hid_t, decltype(close_dataset)> owner(&dataset, close_dataset);
  if (element_count(shape) == 0) return;
  if (shape.empty()) {
    const auto held = lock();
    checked(transfer(H5S_ALL, H5S_ALL, 0));
    return;
  }
  const std::size_t row_bytes = element_count(shape.subspan(1)) * element_bytes;
  const std::int64_t rows_per_slab = chunk_shape(shape, element_bytes)[0] * chunks_per_slab;
  std::vector<std::int64_t> slab(shape.begin(), shape.end());
  std::vector<hsize_t> start(shape.size());
  for (std::int64_t row = 0; row < shape[0]; row += rows_per_slab) {
    if (options_.on_progress) options_.on_progress();
    start[0] = row;
    slab[0] = std::min(rows_per_slab, shape[0] - row);
    const std::vector<hsize_t> extents(slab.begin(), slab.end());
    const auto held = lock();
    const Hdf5Id in_file = make_space(shape), in_memory = make_space(slab);
    checked(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, extents.data(),
                                nullptr));
    checked(transfer(in_memory, in_file, row * row_bytes));
  }
}

void Hdf5File::write_dataset(const std::string& key, const std::optional<DType>& dtype,
                             std::span<const std::int64_t> shape, const void* data) {
  const auto make_type = [&] { return dtype ? hdf5_type(*dtype) : hdf5_text_type(); };
  const std::size_t element_bytes = dtype ? size_of(*dtype) : sizeof(const char*);
  hid_t dataset = H5I_INVALID_HID;
  {
    const auto held = lock();
    const Hdf5Id layout(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_obj_track_times(layout, false);
    if (shape.empty()) {
      H5Pset_layout(layout, H5D_COMPACT);  // Inside the object's header, which has a checksum.
    } else if (dtype && element_count(shape) > 0) {
      H5Pset_chunk(layout, static_cast<int>(shape.size()),
                   extents_of(chunk_shape(shape, element_bytes)).data());
      H5Pset_fletcher32(layout);
    }
    const Hdf5Id type = make_type(), space = make_space(shape), links = link_options();
    dataset = checked(H5Dcreate2(file_, key.c_str(), type, space, links, layout, H5P_DEFAULT));
  }
  in_slabs(dataset, shape, element_bytes, [&](hid_t in_memory, hid_t in_file, std::size_t offset) {
    const Hdf5Id type = make_type();
    return checked(H5Dwrite(dataset, type, in_memory, in_file, H5P_DEFAULT,
                            static_cast<const char*>(data) + offset));
  });
}

void Hdf5File::write(const std::string& key, const ArrayType& type, const void* data) {
  write_dataset(key, type.dtype, type.shape, data);
}

void Hdf5File::write_texts(const std::string& key, std::span<const std::string> texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  write_dataset(key, std::nullopt, std::array{std::ssize(texts)},
                static_cast<const void*>(pointers.data()));
}

void Hdf5File::make_group(const std::string& key) {
  const auto held = lock();
  const Hdf5Id order(H5Pcreate(H5P_GROUP_CREATE)), links = link_options();
  H5Pset_link_creation_order(order, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
  const Hdf5Id group(checked(H5Gcreate2(file_, key.c_str(), links, order, H5P_DEFAULT)));
}

void Hdf5File::set_attribute(const std::string& key, const std::string& name,
                             const Attribute& value) {
  const auto held = lock();
  checked(write_attribute(file_, key, name, value));
}

std::optional<ArrayType> Hdf5File::find(const std::string& key) {
  const auto held = lock();
  const Hdf5Id dataset(H5Dopen2(file_, key.c_str(), H5P_DEFAULT));
  if (dataset < 0) return std::nullopt;
  const Hdf5Id type(checked(H5Dget_type(dataset))), space(checked(H5Dget_space(dataset)));
  const auto dtype = dtype_from_hdf5(type);
  if (!dtype) fail("{} in {} is not an array of numbers", key, path_.string());
  std::vector<hsize_t> extents(checked(H5Sget_simple_extent_ndims(space)));
  H5Sget_simple_extent_dims(space, extents.data(), nullptr);
  return ArrayType{*dtype, {extents.begin(), extents.end()}};
}

void Hdf5File::read(const std::string& key, const ArrayType& type, void* data) {
  expect_shape(path_, key, find(key), type.shape);
  auto held = lock();
  const hid_t dataset = checked(H5Dopen2(file_, key.c_str(), H5P_DEFAULT));
  held.unlock();
  in_slabs(dataset, type.shape, size_of(type.dtype),
           [&](hid_t in_memory, hid_t in_file, std::size_t offset) {
             const Hdf5Id wanted = hdf5_type(type.dtype);
             return checked(H5Dread(dataset, wanted, in_memory, in_file, H5P_DEFAULT,
                                    static_cast<char*>(data) + offset));
           });
}

std::int64_t Hdf5File::integer_attribute(const std::string& name) {
  const auto held = lock();
  const Hdf5Id attribute(checked(H5Aopen(file_, name.c_str(), H5P_DEFAULT)));
  std::int64_t value = 0;
  checked(H5Aread(attribute, H5T_NATIVE_INT64, &value));
  return value;
}

}  // namespace hpsweep

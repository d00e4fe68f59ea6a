#include "core/hdf5/types.hpp"

#include <cstdlib>

namespace hpsweep {
namespace {

// The enumeration that h5py takes for bool.
Hdf5Id boolean_type() {
  Hdf5Id type(H5Tenum_create(H5T_NATIVE_INT8));
  constexpr std::int8_t no = 0, yes = 1;
  H5Tenum_insert(type, "FALSE", &no);
  H5Tenum_insert(type, "TRUE", &yes);
  return type;
}

// Built by hand, as HDF5 1.10 has no 16-bit floats of its own.
Hdf5Id short_float_type(std::size_t exponent_bits) {
  Hdf5Id type(H5Tcopy(H5T_NATIVE_FLOAT));
  const std::size_t mantissa_bits = 15 - exponent_bits;
  H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits);
  H5Tset_size(type, 2);
  H5Tset_ebias(type, (std::size_t{1} << (exponent_bits - 1)) - 1);
  return type;
}

}  // namespace

Hdf5Id file_access() {
  Hdf5Id access(H5Pcreate(H5P_FILE_ACCESS));
#if H5_VERS_MAJOR == 1 && H5_VERS_MINOR == 12 && H5_VERS_RELEASE == 0
  ::setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);  // This one release lacks the call below.
#else
  H5Pset_file_locking(access, false, true);
#endif
  return access;
}

Hdf5Id hdf5_type(DType dtype) {
  switch (dtype) {
    case DType::boolean: return boolean_type();
    case DType::uint8: return Hdf5Id(H5Tcopy(H5T_NATIVE_UINT8));
    case DType::int8: return Hdf5Id(H5Tcopy(H5T_NATIVE_INT8));
    case DType::int16: return Hdf5Id(H5Tcopy(H5T_NATIVE_INT16));
    case DType::int32: return Hdf5Id(H5Tcopy(H5T_NATIVE_INT32));
    case DType::int64: return Hdf5Id(H5Tcopy(H5T_NATIVE_INT64));
    case DType::float16: return short_float_type(5);
    case DType::bfloat16: return short_float_type(8);
    case DType::float32: return Hdf5Id(H5Tcopy(H5T_NATIVE_FLOAT));
    case DType::float64: break;
  }
  return Hdf5Id(H5Tcopy(H5T_NATIVE_DOUBLE));
}

std::string hdf5_error() {
  std::string description = "unknown HDF5 error";
  const auto take_first = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
    if (depth == 0 && error->desc) *static_cast<std::string*>(out) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_first, &description);
  return description;
}

Hdf5Id hdf5_text_type() {
  Hdf5Id type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return type;
}

std::optional<DType> dtype_from_hdf5(hid_t type) {
  for (int index = 0; index <= static_cast<int>(DType::float64); ++index) {
    const auto dtype = static_cast<DType>(index);
    if (H5Tequal(type, hdf5_type(dtype)) > 0) return dtype;
  }
  return std::nullopt;
}

std::vector<hsize_t> extents_of(std::span<const std::int64_t> shape) {
  return {shape.begin(), shape.end()};
}

Hdf5Id make_space(std::span<const std::int64_t> shape) {
  return Hdf5Id(shape.empty() ? H5Screate(H5S_SCALAR)
                              : H5Screate_simple(static_cast<int>(shape.size()),
                                                 extents_of(shape).data(), nullptr));
}

Hdf5Id link_options() {
  Hdf5Id options(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(options, 1);
  H5Pset_char_encoding(options, H5T_CSET_UTF8);
  return options;
}

herr_t write_attribute(hid_t file, const std::string& key, const std::string& name,
                       const std::variant<std::int64_t, std::string>& value) {
  const auto* text = std::get_if<std::string>(&value);
  const char* characters = text ? text->c_str() : nullptr;
  const Hdf5Id type = text ? hdf5_text_type() : hdf5_type(DType::int64), space = make_space({});
  const Hdf5Id attribute(H5Acreate_by_name(file, key.c_str(), name.c_str(), type, space,
                                           H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  if (attribute < 0) return -1;
  return H5Awrite(attribute, type,
                  text ? static_cast<const void*>(&characters) : &std::get<std::int64_t>(value));
}

}  // namespace hpsweep

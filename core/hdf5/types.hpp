#pragma once

#include <hdf5.h>

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "hpsweep/dtype.hpp"

// For code that calls HDF5 itself. The caller holds hdf5_mutex().
namespace hpsweep {

// Owns an identifier of any kind.
class Hdf5Id {
 public:
  explicit Hdf5Id(hid_t id) : id_(id) {}
  Hdf5Id(Hdf5Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Hdf5Id& operator=(Hdf5Id&&) = delete;
  ~Hdf5Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// The innermost cause of the call that has just failed.
std::string hdf5_error();

// Access properties without locks, which some Lustre and NFS mounts refuse. A file has one writer.
Hdf5Id file_access();

Hdf5Id hdf5_type(DType dtype);
Hdf5Id hdf5_text_type();
std::optional<DType> dtype_from_hdf5(hid_t type);

std::vector<hsize_t> extents_of(std::span<const std::int64_t> shape);
Hdf5Id make_space(std::span<const std::int64_t> shape);
// Link properties that make the groups along a key.
Hdf5Id link_options();
herr_t write_attribute(hid_t file, const std::string& key, const std::string& name,
                       const std::variant<std::int64_t, std::string>& value);

}  // namespace hpsweep

#pragma once

#include <hdf5.h>

#include <optional>
#include <string>
#include <utility>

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

}  // namespace hpsweep
